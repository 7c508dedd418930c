import asyncio
import json
import shlex

import pytest

import reverie
from reverie_services.recall.agent_cache import AgentCache
from reverie_services.recall.undo import Undo
from reverie_services.recall.writer import Writer
from servers import cli, services
from steps import erasures_finished, publish


async def contents(memory, **view):
    listed = (await memory.list(10_000, **view)).memories
    return {one.memory_id: (one.content, one.superseded_by) for one in listed}


async def test_a_rollback_undoes_each_kind_of_change_and_can_be_undone(memory):
    for name in "abcde":
        await memory.remember(f"Note {name}", memory_id=name, tags=["kept"], ts="2026-01-01")
    await memory.supersede("d", "e")
    target, before = await memory.stats(), await contents(memory)
    await memory.forget("e")
    await memory.revise("b", "Wrong", tags=["wrong"])
    await memory.remember("Backdated", memory_id="old", ts="2020-01-01", supersedes="a")
    await memory.remember("A dream", dreamed=True)
    await memory.supersede("c", "b")
    await memory.identity("Someone else")
    spoilt = await memory.stats()
    changes = await memory.diff(since_seq=target.seq)
    assert [m.memory_id for m in (*changes.added, *changes.revised, *changes.forgotten)] == [
        "old", "b", "e",
    ]  # fmt: skip

    preview = await memory.rollback(to_seq=target.seq, dry_run=True)
    assert (preview.restored, preview.reverted, preview.removed, preview.seq) == (
        1,
        2,
        1,
        spoilt.seq,
    )
    done = await memory.rollback(to=target.view.at, event_id="once")
    assert (done.restored, done.reverted, done.removed) == (1, 2, 1)
    assert await contents(memory, include_synthetic=True) == before
    assert (await memory.stats()).digest == target.digest
    assert (await memory.identity()).content is None
    assert not (await memory.diff(since_seq=target.seq)).revised
    assert [one.content for one in (await memory.history("b")).versions][1:] == ["Wrong", "Note b"]
    assert (await memory.recall("Note e", after_seq=done.seq))[0].similarity > 0.9

    await memory.rollback(to_seq=done.undo_seq)
    assert await memory.rollback(to=target.view.at, event_id="once") == done
    with pytest.raises(reverie.Rejected, match="another write"):
        await memory.rollback(to_seq=0, event_id="once")
    after = await memory.stats()
    assert (after.digest, after.synthetic) == (spoilt.digest, 1)


async def test_unforget(memory):
    await memory.remember("Lives in Porto", memory_id="old")
    await memory.remember("Lives in Lisbon", memory_id="new", supersedes="old", importance=0.9)
    before = (await memory.stats()).digest
    with pytest.raises(reverie.Rejected, match="not forgotten"):
        await memory.unforget("new")
    await memory.forget("new")
    assert await memory.unforget("new", event_id="e") == await memory.unforget("new", event_id="e")
    assert (await memory.stats()).digest == before
    assert (await memory.get("old")).memory.superseded_by == "new"
    with pytest.raises(reverie.Rejected, match="another write"):
        await memory.unforget("old", event_id="e")
    await memory.erase("new")
    with pytest.raises(reverie.NotFound):
        await memory.unforget("new")


async def test_it_finishes_after_a_crash_and_readers_see_none_of_it_before(url, bus, monkeypatch):
    real, stalled = Writer.write, asyncio.Event()

    async def stalling(self, agent, batch, **how):
        if batch and (batch[0].event_id or "").startswith("rollback-"):
            await real(self, agent, batch[:100], **how)
            stalled.set()
            await asyncio.Event().wait()
        return await real(self, agent, batch, **how)

    async with reverie.connect(url, agent="ada") as memory:
        with monkeypatch.context() as patch:
            async with services(url, "recall"):
                notes = [{"content": f"Note {n}", "memory_id": f"m{n}"} for n in range(300)]
                written = await memory.remember_many(notes)
                await memory.forget(all=True)
                patch.setattr(Writer, "write", stalling)
                await publish(bus, [("rollback", {"to_seq": written.seq})])
                await stalled.wait()
                assert (await memory.stats()).count == 0
                assert '"restore"' not in (await cli(url, "export", "--agent", "ada")).stdout
        await publish(bus, [("erase", {"memory_id": name}) for name in ("m0", "m299")])
        async with services(url, "recall", "replay"):
            assert (await memory.stats()).count == 298  # it waits, as those erases came between
            await erasures_finished(memory)
            assert (await memory.history("m0")).versions == []


async def test_those_who_wait_for_it_never_get_a_half_loaded_agent(url, monkeypatch):
    load, advance = AgentCache.load, Undo._advance
    begun, go_on = asyncio.Event(), asyncio.Event()

    async def slow_load(self):
        await asyncio.sleep(0.3)
        return await load(self)

    async def reload_first(self, agent):
        if not begun.is_set():
            begun.set()
            await go_on.wait()
            self._live.follower.reload()
        await advance(self, agent)

    monkeypatch.setattr(AgentCache, "load", slow_load)
    monkeypatch.setattr(Undo, "_advance", reload_first)
    async with services(url, "recall"), reverie.connect(url, agent="ada") as memory:
        written = await memory.remember("Ada lives in Porto.", memory_id="home")
        await memory.forget("home")
        rollback = asyncio.create_task(memory.rollback(to_seq=written.seq))
        await begun.wait()
        revise = asyncio.create_task(memory.revise("home", "Ada lives in Lisbon."))
        await asyncio.sleep(0.1)
        go_on.set()
        await asyncio.gather(rollback, revise)
        assert await contents(memory) == {"home": ("Ada lives in Lisbon.", None)}


async def test_a_write_waits_for_a_rollback(memory, bus):
    await memory.remember_many([{"content": f"Note {n}"} for n in range(400)])
    await publish(bus, [("rollback", {"to_seq": 0})])
    await memory.remember("After")
    assert [one.content for one in (await memory.list()).memories] == ["After"]


async def test_commands_print_their_undo_which_asks_first(url, memory):
    def undo_of(done):
        return shlex.split(done.stderr.partition(": reverie ")[2].splitlines()[0])

    whose = ("--user", "ada's@example.com")
    imported = await cli(url, "import", "--sample", *whose)
    ada = memory.agent(user=whose[1])
    full = await ada.stats()
    undo = undo_of(await cli(url, "forget", "--all", *whose))
    for answer in (b"", b"n\n"):
        refused = await cli(url, *undo, stdin=answer, check=False)
        assert refused.returncode and "restore " in refused.stderr and not (await ada.stats()).count
    await cli(url, *undo, stdin=b"y\n")
    assert (await ada.stats()).digest == full.digest
    done = await cli(url, *undo_of(imported), "--yes", "--json")
    assert json.loads(done.stdout)["removed"] >= full.count and not (await ada.stats()).count


@pytest.mark.parametrize("fields", [{}, {"to": "2026-01-01", "to_seq": 0}, {"to_seq": 99}])
async def test_a_target_that_is_unclear_is_refused(memory, fields):
    with pytest.raises(reverie.InvalidInput):
        await memory.rollback(**fields)


async def test_append_takes_no_setting(memory):
    kinds = [{"kind": "share", "readers": ["*"]}, {"kind": "rollback", "to_seq": 0}]
    assert len((await memory.append(kinds)).rejected) == 2
    assert (await memory.share()).readers == []
