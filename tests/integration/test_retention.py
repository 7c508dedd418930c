import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

import reverie
from reverie.protocol.vectors import DEFAULT_SPACE
from reverie_engine.hrm.stand_ins import Expected
from reverie_engine.log import streams, tail
from reverie_engine.storage.projection import Projection, current_space
from reverie_services.replay.eraser import Erasure
from servers import cli, eventually, everything_stored, services
from steps import erasures_finished, take_snapshot

PRUNED = [b"xylophone", b"zither", b"ocarina", b"theremin", b"early-tag"]


def ago(days):
    return (datetime.now(UTC) - timedelta(days)).isoformat()


@pytest.fixture
def history(tmp_path):
    rows = [
        {"memory_id": "old", "content": "Born in Porto", "ts": ago(900)},
        {"memory_id": "m", "content": "I play the xylophone", "ts": ago(400), "source": "ada"}
        | {"tags": ["early-tag"], "supersedes": ["old"]},
        {"memory_id": "m", "kind": "revise", "content": "I play the flute", "ts": ago(200)}
        | {"tags": ["music"]},
        {"memory_id": "m", "kind": "revise", "content": "I play the cello", "ts": ago(10)},
        {"memory_id": "f", "content": "I own a zither", "ts": ago(300)},
        {"memory_id": "f", "kind": "forget", "ts": ago(200)},
        {"memory_id": "x", "content": "Rent an ocarina", "ts": ago(300), "expires_at": ago(200)},
        {"content": "A theremin", "dreamed": True, "ts": ago(130), "expires_at": ago(100)},
        {"memory_id": "late", "content": "Forgotten lately", "ts": ago(300)},
        {"memory_id": "late", "kind": "forget", "ts": ago(5)},
    ]
    path = tmp_path / "history.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


async def answers(memory):
    views = [{}, {"as_of": ago(30)}]
    return [(await memory.list(**view)).memories for view in views] + [
        [hit.memory_id for hit in await memory.recall("which instrument?")]
    ]


async def test_pruned_text_leaves_the_disk_and_the_rest_reads_as_before(
    local_nats, url, bus, history, tmp_path
):
    async with reverie.connect(url, agent="ada") as memory:
        async with services(url, "recall", "replay", "worlds"):
            await cli(url, "import", history, "--agent", "ada")
            await take_snapshot(bus)
            before = await answers(memory)
            assert (await memory.prune()).count == 0
            assert (await memory.retention(keep_history="90D")).prunable == 4
            assert (await memory.prune(dry_run=True)).memories == 3
            stored = await everything_stored(bus, tmp_path)
            assert all(text in stored for text in PRUNED)
            assert await memory.prune(event_id="p") == await memory.prune(event_id="p")
            assert await answers(memory) == before
            await erasures_finished(memory)
            await cli(url, "import", history, "--agent", "ada")
            assert await answers(memory) == before
            for past in ({"as_of": ago(100)}, {"as_of_seq": 2}, {"at": ago(150)}):
                with pytest.raises(reverie.InvalidInput, match=f"horizon is {ago(90)[:10]}"):
                    await memory.recall("instrument", **past)
            with pytest.raises(reverie.InvalidInput, match="horizon"):
                await memory.rollback(to_seq=2)
            assert (await memory.history("m")).pruned
            digest = (await memory.stats()).digest
        history.unlink()
        stored = await everything_stored(bus, tmp_path)
        assert [text for text in PRUNED if text in stored] == [] and b"flute" in stored

        for lost in ([], [streams.SNAPSHOTS], [streams.SNAPSHOTS, streams.T3]):
            for stream in lost:
                await bus.jetstream(f"STREAM.PURGE.{stream}")
            async with services(url, "recall"):
                stats = await memory.stats(after_seq=(await memory.stats()).seq)
                assert (stats.digest, stats.rejected, stats.erasing) == (digest, 0, 0)
                assert await answers(memory) == before

        async with services(url, "recall", "replay", "worlds"):
            await memory.remember("I play the flute", memory_id="twin")
            await memory.erase("twin")
            await erasures_finished(memory)
            exported = (await cli(url, "export", "--agent", "ada")).stdout
            assert "flute" in exported
            await cli(url, "import", "--agent", "copy", stdin=exported.encode())
            assert (await memory.agent("copy").stats()).digest == digest
            assert (await memory.agent("copy").get("old")).memory.superseded_by == "m"
            for agent in (memory, memory.agent("copy")):
                await agent.erase("m")
                await erasures_finished(agent)
        assert b"flute" not in await everything_stored(bus, tmp_path)


async def test_the_setting_prunes_every_agent_in_the_background(url, history, monkeypatch):
    monkeypatch.setenv("REVERIE_KEEP_MEMORIES", "365d")
    monkeypatch.setenv("REVERIE_PRUNE_IDLE", "0.2")
    async with services(url, "recall", "replay"), reverie.connect(url, agent="ada") as ada:
        await ada.agent("bo").retention(keep_memories="forever")
        for agent in ("bo", "ada"):
            await cli(url, "import", history, "--agent", agent)

        async def pruned():
            return (await ada.retention()).horizon

        await eventually(pruned)
        assert [one.memory_id for one in (await ada.list()).memories] == ["m"]
        assert len((await ada.history("m")).versions) == 3
        assert (await ada.agent("bo").stats()).count == 2


async def test_a_load_that_a_prune_overtakes_starts_again(url, bus, memory, history, monkeypatch):
    await cli(url, "import", history, "--agent", "ada")
    await memory.retention(keep_history="90d")
    real, misses = Projection._missed_something, []

    async def overtaken(bus, stream, *rest, **how):
        monkeypatch.setattr(tail, "read", real_read)
        async with services(url, "replay"):
            await memory.prune()
            await erasures_finished(memory)
        return await real_read(bus, stream, *rest, **how)

    real_read, projection = tail.read, Projection(bus, await current_space(bus))
    monkeypatch.setattr(
        Projection, "_missed_something", lambda p: misses.append(real(p)) or real(p)
    )
    monkeypatch.setattr(tail, "read", overtaken)
    await projection.load(["ada"], from_snapshots=False)
    rows = projection.hrm("ada").rows
    assert rows.content(rows.last_of("m")) == "I play the cello" and True in misses
    assert not projection.hrm("ada").cache(Expected).missed


@pytest.mark.parametrize("period", ["90", "3 months", "-1d"])
async def test_a_period_that_is_unclear_is_refused(memory, period):
    with pytest.raises(reverie.InvalidInput, match="such as 90d"):
        await memory.retention(keep_history=period)


async def test_a_backdated_mistake_is_not_pruned_before_it_can_be_undone(url, monkeypatch):
    monkeypatch.setenv("REVERIE_PRUNE_IDLE", "0.1")
    async with services(url, "recall"), reverie.connect(url, agent="ada") as ada:
        written = await ada.remember("Precious", memory_id="m", ts=ago(300))
        await asyncio.sleep(1.1)
        await ada.retention(keep_history="10s")  # whose grace is a second
        await ada.remember("A bad import", memory_id="m", ts=ago(200))
        await asyncio.sleep(0.4)
        assert (await ada.rollback(to_seq=written.seq, dry_run=True)).reverted == 1
        assert (await ada.retention(keep_history="default")).keep_history == "forever"


async def test_a_load_that_a_prune_overtakes_loses_no_memory(bus, memory, monkeypatch):
    await memory.remember("Ada lives in Porto", memory_id="m")
    await memory.revise("m", content="Ada lives in Lisbon")
    await memory.retention(keep_history="0s")
    await memory.stats(after_seq=(await memory.prune()).seq)
    erasure, read = Erasure(bus, "ada", asyncio.Lock()), Projection._read
    plans = [await erasure._recorded_plan()]

    async def overtaken(self, *positions):
        while plans:  # after the load has looked for stand-ins, and before it reads
            await erasure._delete_from_log(plans.pop())
        await read(self, *positions)

    monkeypatch.setattr(Projection, "_read", overtaken)
    projection = Projection(bus, DEFAULT_SPACE)
    await projection.load(["ada"])
    rows = projection.hrm("ada").rows
    assert [rows.content(row) for row in rows.chain("m")][:1] == ["Ada lives in Lisbon"]
