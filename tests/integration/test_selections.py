"""`forget` and `erase` end what was said, all of it, and no more."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest

import reverie
from reverie.client import client as client_module
from reverie.protocol import times
from reverie_engine.log import streams, tail
from reverie_engine.log.bus import Bus
from servers import cli, eventually, everything_stored, services
from steps import erasures_finished, publish, take_snapshot

GO_ZERO = "0001-01-01T00:00:00Z"


def days_ago(days):
    return times.format_time(times.now() - days * times.DAY)


async def ids(memory):
    return sorted(one.memory_id for one in (await memory.list(include_synthetic=True)).memories)


async def test_an_empty_selector_is_an_error_on_every_interface(url, memory, http):
    await memory.remember("Hello", source="bo", tags=["chat"], memory_id="m")
    empty = [{name: ""} for name in ("source", "conversation", "since", "until", "memory_id")]
    empty += [{"where": ""}, {"dry_run": ""}, {"until": GO_ZERO}]
    for verb in ("forget", "erase"):
        for selector in empty:
            with pytest.raises(reverie.InvalidInput, match=f"{next(iter(selector))} is empty"):
                await getattr(memory, verb)(tags=["chat"], **selector)
            reply = await http.post(f"/api/agents/ada/{verb}", json={"tags": ["chat"]} | selector)
            assert reply.status_code == 400
    with pytest.raises(reverie.InvalidInput, match="tags is empty"):
        await memory.erase(source="bo", tags="")
    for options in (["--tag", "", "--tag", "chat"], ["--tags", "chat,"], ["", "--tag", "chat"]):
        done = await cli(url, "erase", "--agent", "ada", *options, check=False)
        assert done.returncode == 2 and "is empty" in done.stderr
    assert await ids(memory) == ["m"]
    assert (await memory.erase(tags=["chat"], source=None)).count == 1


async def test_time_bounds_select_by_the_newest_version(memory):
    for name in ("revised", "old", "forgotten"):
        await memory.remember("Porto", memory_id=name, ts=days_ago(200), source="chat")
    await memory.revise("revised", "Lisbon", source="form")
    await memory.forget("forgotten")
    assert (await memory.erase(until=days_ago(90))).count == 2
    assert await ids(memory) == ["revised"]
    assert (await memory.erase(since=days_ago(1), source="chat", dry_run=True)).count == 1


DERIVED = [
    {"memory_id": "early", "content": "An early xylophone note", "derived_from": ["said"]},
    {"memory_id": "said", "content": "I take insulin"},
    {"memory_id": "fact", "content": "User has xylophone diabetes", "derived_from": ["said"]},
    {"memory_id": "dream", "content": "A xylophone", "derived_from": ["fact"], "dreamed": True},
    {"memory_id": "remote", "content": "Avoid xylophone sugar", "derived_from": ["dream"]},
    {"memory_id": "other", "content": "The kettle is blue"},
    {"memory_id": "kept", "content": "Blue things", "derived_from": ["other"]},
]


@pytest.mark.parametrize("by_event", [False, True])
async def test_facts_derived_from_an_erased_memory_go_too(local_nats, url, bus, memory, by_event):
    await memory.stats(after_seq=(await memory.remember_many(DERIVED)).seq)
    await take_snapshot(bus)
    assert (await memory.erase("said", dry_run=True)).count == 4
    if by_event:
        await publish(bus, [("erase", {"memory_id": "said"})])
    else:
        assert (await memory.erase("said")).count == 4
    assert await ids(memory) == ["kept", "other"]
    async with services(url, "replay", "worlds"):
        await erasures_finished(memory)
        with pytest.raises(reverie.Rejected, match="erased"):
            await memory.remember("A late xylophone", derived_from=["said"])
        late = {"content": "A late xylophone dream", "dreamed": True, "derived_from": ["fact"]}
        await publish(bus, [("remember", late)])
        await erasures_finished(memory)
    assert b"xylophone" not in await everything_stored(bus, local_nats.store)


@pytest.mark.parametrize("deletions", range(5))
async def test_no_crash_brings_a_derived_fact_back(url, bus, monkeypatch, deletions):
    """The version that named the source may be deleted before one that did not."""
    real, left = streams.delete_messages, iter(range(deletions))
    crashed = asyncio.Event()

    async def failing(bus, stream, sequences):
        for seq in sequences:
            if stream == streams.MEMORY and next(left, None) is None:
                crashed.set()
                raise reverie.Unavailable("interrupted")
            await real(bus, stream, [seq])

    events = [("remember", {"memory_id": "fact", "content": "Diabetes"})]
    events += [("remember", DERIVED[0]), ("remember", DERIVED[1])]
    events += [("revise", {"memory_id": "fact", "derived_from": ["said"]})]
    events += [("link", {"memory_id": "fact", "target_id": "early"})]
    await publish(bus, [*events, ("erase", {"memory_id": "said"})])
    with monkeypatch.context() as patch:
        patch.setattr(streams, "delete_messages", failing)
        async with services(url, "recall", "replay", ready=False):
            await asyncio.wait_for(crashed.wait(), 30)
    async with services(url, "recall"), reverie.connect(url, agent="ada") as memory:
        assert await ids(memory) == []
        async with services(url, "replay"):
            await erasures_finished(memory)
    assert (await streams.stream_state(bus, streams.MEMORY)).first_seq == len(events) + 1


async def test_a_fact_that_an_earlier_release_left_stays_until_it_is_erased(url, bus):
    erasure = [("erase", {"memory_id": "said"}), ("erased", {"completed": 2})]
    await publish(bus, [("remember", DERIVED[2]), *erasure])
    async with services(url, "recall"), reverie.connect(url, agent="ada") as memory:
        assert await ids(memory) == ["fact"] and not (await memory.stats()).erasing
        assert (await memory.erase("said")).count == 1
        assert await ids(memory) == []


async def test_a_fact_whose_source_is_erased_on_its_way_goes_too(bus, memory, monkeypatch):
    await memory.remember(**DERIVED[1])
    real = Bus.store

    async def overtaken(self, messages):
        if messages and b"diabetes" in messages[0][1] and "memory.remember" in messages[0][0]:
            await publish(bus, [("erase", {"memory_id": "said"})])
        return await real(self, messages)

    monkeypatch.setattr(Bus, "store", overtaken)
    await memory.remember(**DERIVED[2])
    assert await ids(memory) == []


@pytest.mark.parametrize(
    "claims", [[{"completed": 999_999_999}], [{"sequences": [1]}, {"completed": 3}]]
)
async def test_saying_that_an_erasure_is_finished_does_not_finish_it(local_nats, url, bus, claims):
    async with reverie.connect(url, agent="ada") as memory:
        for restarted in (False, True):
            async with services(url, "recall"):
                if not restarted:
                    await memory.remember("A xylophone", memory_id="s")
                    await memory.erase("s")
                    await publish(bus, [("erased", claim) for claim in claims])
                await asyncio.sleep(0.6)
                assert (await memory.stats()).erasing == 1
        async with services(url, "recall", "replay"):
            await erasures_finished(memory)
    assert b"xylophone" not in await everything_stored(bus, local_nats.store)


async def test_an_erase_does_not_overtake_the_spool(url, tmp_path):
    spool = tmp_path / "spool"
    async with reverie.connect(url, agent="ada", spool=spool, timeout=1) as memory:
        for number in range(30):
            assert (await memory.remember(f"Xylophone {number}")).queued
        await memory.revise("nobody", "A refused xylophone")
        with pytest.raises(reverie.Unavailable, match="spool"):
            await memory.erase(all=True)
    async with services(url, "recall"), reverie.connect(url, agent="ada", spool=spool) as memory:
        assert (await memory.erase(all=True)).count == 30
        await memory.spool.drained()
        assert (await memory.stats()).count == 0 and memory.spool.refused() == []
    assert b"ylophone" not in spool.read_bytes()


async def test_an_erase_does_not_wait_for_another_agents(url, bus, memory, monkeypatch):
    real = streams.delete_messages

    async def slow(bus, stream, sequences):
        for seq in sequences:
            await real(bus, stream, [seq])
            await asyncio.sleep(0.01)

    monkeypatch.setattr(streams, "delete_messages", slow)
    bo = memory.agent("bo")
    await bo.stats(after_seq=(await bo.remember_many([{"content": "Tea"}] * 400)).seq)
    await memory.remember("A secret", memory_id="s")
    async with services(url, "replay"):
        await bo.erase(all=True)

        async def begun():
            return (await streams.stream_state(bus, streams.T3)).first_seq > 1

        await eventually(begun)
        await memory.erase("s")
        await erasures_finished(memory)
        assert (await bo.stats()).erasing


@pytest.mark.parametrize("replicas", [1, 2])
async def test_a_slow_write_that_is_sent_again_runs_once(url, bus, monkeypatch, replicas):
    notes = [("remember", {"content": "Tea"})] * 3000
    await publish(bus, notes)
    monkeypatch.setattr(client_module, "_FIRST_PATIENCE", 0.05)
    async with AsyncExitStack() as stack:
        for _ in range(replicas):
            await stack.enter_async_context(services(url, "recall"))
        memory = await stack.enter_async_context(reverie.connect(url, agent="ada"))
        assert (await memory.forget(all=True)).count == len(notes)
        appended = await memory.append([{"content": "Tea"}] * 1000)
        assert (appended.accepted, (await memory.stats()).count) == (1000, 1000)
    assert (await streams.head(bus, streams.MEMORY)).seq == 2 * len(notes) + 1000


@pytest.mark.parametrize("verb", ["forget", "erase"])
async def test_an_ending_that_failed_partway_gives_its_whole_count(bus, memory, monkeypatch, verb):
    await memory.remember_many([{"content": "Tea", "tags": ["old"]}] * 600)  # three slices
    await memory.forget((await memory.remember("Ended by another request")).memory_id)
    real, stored = Bus.store, []

    async def failing(self, messages):
        if messages and messages[0][0].endswith(f"memory.{verb}"):
            stored.append(messages)
            if len(stored) == 3:
                raise reverie.Unavailable("the server went away")
        return await real(self, messages)

    monkeypatch.setattr(Bus, "store", failing)
    end = getattr(reverie.Client(bus, "ada", retries=False), verb)
    with pytest.raises(reverie.TimedOut) as partway:
        await end(tags=["old"])
    for _ in range(2):
        assert (await end(tags=["old"], event_id=partway.value.event_id)).count == 600
    logged = []
    await tail.read(bus, streams.MEMORY, logged.extend, subject=f"KANNAKA.events.ada.memory.{verb}")
    assert len({json.loads(message.data)["memory_id"] for message in logged}) == len(logged)


@pytest.mark.parametrize("verb", ["forget", "erase"])
async def test_another_selection_under_a_used_event_id_is_refused(memory, verb):
    end = getattr(memory, verb)
    await memory.remember_many([{"content": tag, "tags": [tag]} for tag in "aab"])
    assert (await end(tags=["a"], event_id="once")).count == 2
    await memory.remember("Said after the first try", tags=["a"])
    assert (await end(tags=["a"], event_id="once")).count == 2
    for other in ({"tags": ["b"]}, {"all": True}):
        with pytest.raises(reverie.Rejected, match="event_id"):
            await end(**other, event_id="once")
    assert (await memory.stats()).count == 2
