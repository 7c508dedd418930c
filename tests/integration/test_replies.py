"""A write's reply tells the truth."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

import reverie
from histories import EPOCH, STEP, as_log, folded
from reverie.protocol import times
from reverie.protocol.views import ReadRequest
from reverie_engine.log.bus import Bus
from reverie_engine.reading import memories
from reverie_engine.reading.views import view_of
from reverie_engine.storage.projection import Projection
from servers import cli, services
from steps import publish

LARGE = [{"content": f"Note {n}{' ' * 200_000}."} for n in range(8)]  # five fit one message


async def test_a_split_write_that_times_out_is_stored_once_when_retried(bus, memory, monkeypatch):
    real, parts = Bus.request, []

    async def losing_a_reply(self, subject, *arguments):
        reply = await real(self, subject, *arguments)
        if subject.endswith("remember_many") and b"dry_run" not in arguments[0]:
            parts.append(subject)
            if len(parts) == 2:
                raise reverie.TimedOut("no answer")
        return reply

    monkeypatch.setattr(Bus, "request", losing_a_reply)
    with pytest.raises(reverie.TimedOut) as unknown:
        await reverie.Client(bus, "ada", retries=False).remember_many(LARGE)
    written = await memory.remember_many(LARGE, event_id=unknown.value.event_id)
    assert len(set(written.memory_ids)) == (await memory.stats()).count == 8


async def test_a_split_write_that_fails_after_its_first_part_is_in_doubt(bus, memory, monkeypatch):
    real = Bus.request

    async def away(self, subject, data, *arguments):
        if b"Note 7" in data and b"dry_run" not in data:
            raise reverie.Unavailable("recall is away")
        return await real(self, subject, data, *arguments)

    monkeypatch.setattr(Bus, "request", away)
    with pytest.raises(reverie.TimedOut, match="recall is away"):
        await reverie.Client(bus, "ada", retries=False).remember_many(LARGE)


@pytest.mark.parametrize("earlier", [LARGE[:7], [{"content": "Short"}] * 7], ids=["split", "whole"])
async def test_one_bad_memory_stores_none_and_is_named(memory, earlier):
    await memory.erase((await memory.remember("Gone", memory_id="gone")).memory_id)
    for fault, error in [
        ({"content": " "}, reverie.InvalidInput),
        ({"importance": 7}, reverie.InvalidInput),
        ({"expires_at": 0}, reverie.InvalidInput),
        ({"embedding": [1], "embedding_model": "Xenova/all-MiniLM-L6-v2"}, reverie.InvalidInput),
        ({"dreamed": True, "derived_from": ["gone"]}, reverie.Rejected),
    ]:
        with pytest.raises(error, match=r"memories\[7\]"):
            await memory.remember_many([*earlier, {"content": "Last"} | fault])
    assert (await memory.stats()).count == 0


async def test_a_write_under_the_event_id_of_another_kind_says_so(memory):
    for name in "ab":
        await memory.remember("Hello", memory_id=name, event_id=name)
    await memory.trust("bo", 1, event_id="trusted")
    with pytest.raises(reverie.Rejected, match="another write"):
        await memory.remember("Lost", event_id="trusted")
    with pytest.raises(reverie.Rejected, match="another write"):
        await memory.revise("b", "Lost", event_id="a")
    await memory.revise("a", "Hello again", event_id="revised")
    for reused in (
        lambda: memory.revise("a", "Lost", event_id="a"),
        lambda: memory.remember("Lost", event_id="revised"),
        lambda: memory.identity("Lost", event_id="trusted"),
        lambda: memory.trust("cy", 1, event_id="trusted"),
        lambda: memory.trust("bo", 1, event_id="a"),
    ):
        with pytest.raises(reverie.Rejected, match="event_id"):
            await reused()
    assert (await memory.trust("bo", 1, event_id="trusted")).seq == 3


async def test_what_the_spool_accepts_fits_a_message(url, tmp_path):
    notes = [{"content": "Tea " * 20}] * 10_000
    async with reverie.connect(url, agent="ada", spool=tmp_path / "spool") as memory:
        assert (await memory.remember_many(notes)).queued
        async with services(url, "recall"):
            await asyncio.wait_for(memory.spool.drained(), 60)
            assert (await memory.stats()).count == len(notes)
        with pytest.raises(reverie.InvalidInput, match="expires_at"):
            await memory.remember("Over", expires_at=0)


async def test_a_duration_in_expires_at_is_ahead(url, memory):
    await cli(url, "remember", "Soon", "--memory-id", "a", "--expires-at", "7d", "--agent", "ada")
    await memory.remember("Soon", memory_id="b", expires_at="7d")
    for name in "ab":
        left = (await memory.get(name)).memory.expires_at - datetime.now(UTC)
        assert timedelta(days=6.99) < left < timedelta(days=7)


async def test_a_write_that_is_over_when_it_is_made_is_refused(url, memory, tmp_path):
    await memory.remember("Lasting", memory_id="m")
    for times_given in ({"expires_at": 0}, {"ts": "2026-01-01", "expires_at": "2026-01-01"}):
        with pytest.raises(reverie.InvalidInput, match="expires_at"):
            await memory.remember("Over", **times_given)
        with pytest.raises(reverie.InvalidInput, match="expires_at"):
            await memory.revise("m", **times_given)
    file = tmp_path / "rows.csv"
    file.write_text("content,ts,expires_at\nA,,2020-01-01\nB,2026-01-02,2026-01-01\n")
    assert "2 failed" in (await cli(url, "import", file, "--agent", "ada", check=False)).stdout
    past = await memory.remember("Was true", ts="2026-01-01", expires_at="2026-02-01")
    assert (await memory.get(past.memory_id, as_of="2026-01-15")).memory.content == "Was true"


async def test_the_retry_of_a_write_that_has_expired_since_is_no_error(memory):
    fields = {"content": "Brief", "expires_at": times.now() / 1e6 + 0.5, "event_id": "e"}
    written = await memory.remember(**fields)
    await asyncio.sleep(0.5)
    assert await memory.remember(**fields) == written


async def test_an_export_with_a_write_that_was_over_imports_whole(url, bus, memory):
    await publish(bus, [("remember", {"content": "Over", "expires_at": 0})])
    exported = (await cli(url, "export", "--agent", "ada")).stdout
    await cli(url, "import", "--agent", "bo", stdin=exported.encode())
    assert (await memory.agent("bo").stats()).digest == (await memory.stats()).digest


async def test_a_blank_identity_is_refused_and_breaks_no_dream(url, bus, memory):
    with pytest.raises(reverie.InvalidInput, match="empty"):
        await memory.identity(" ")
    await cli(url, "import", "--sample", "--agent", "ada")
    async with services(url, "dream", "wander"):
        for blank in (" ", "\u200b"):
            await publish(bus, [("identity", {"content": blank})])
            assert (await memory.dream()).seeds and (await memory.wander()).seeds


async def test_one_write_under_a_fast_clock_leaves_the_agent_in_the_present(url, monkeypatch):
    real = Projection._fold

    def skewed(self, messages):
        for message in messages:
            message.stored_ns += 400 * times.DAY * 1000 * (message.seq == 2)
        try:
            return real(self, messages)
        finally:
            for message in messages:
                message.stored_ns -= 400 * times.DAY * 1000 * (message.seq == 2)

    monkeypatch.setattr(Projection, "_fold", skewed)
    async with services(url, "recall", "express"), reverie.connect(url, agent="ada") as memory:
        month = times.format_time(times.now() + 30 * times.DAY)
        await memory.remember("The pass is valid", memory_id="before", expires_at=month)
        await memory.remember("The kettle is blue", memory_id="fast")
        assert len((await memory.list()).memories) == 2
        after = await memory.remember("The van is red", memory_id="after", expires_at=month)
        await memory.revise("fast", "The kettle is green", expires_at=month)
        assert len((await memory.list()).memories) == len((await memory.express()).memories) == 3
        assert (await memory.get("after")).memory.ts < datetime.now(UTC)
        assert (await memory.stats(known_at=datetime.now(UTC))).seq >= after.seq


@pytest.mark.parametrize("days", [400, -400])
def test_a_wrong_store_time_does_not_move_the_audit_view(days):
    log = as_log([("remember", {"content": "Tea"})] * 9)
    log[4][1].stored_ns += days * times.DAY * 1000
    hrm, now = folded(log), (EPOCH + 20 * STEP) * times.SECOND
    for seq in (1, 2, 7, 8, 9):
        view = view_of(hrm, ReadRequest(known_at=EPOCH + seq * STEP), now)
        assert memories.stats(view).seq == seq
