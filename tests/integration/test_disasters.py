"""Backups, and logs that were damaged behind our back."""

import asyncio
import json
import shutil

import pytest

import reverie
from reverie_engine.log import streams
from reverie_engine.serving.status import service_status
from servers import cli, eventually, services
from steps import take_snapshot


async def test_a_restored_server_is_the_same_server(local_nats, url, bus, tmp_path):
    file = tmp_path / "all.backup"
    async with reverie.connect(url, agent="ada") as memory:
        async with services(url, "recall", "replay"):
            first = await memory.remember("Ada lives in Porto", memory_id="home")
            await memory.revise("home", "Ada lives in Lisbon")
            await memory.remember("A secret", memory_id="s")
            await cli(url, "erase", "s", "--agent", "ada")
            await cli(url, "substrate", "backfill", "--agent", "ada")
            await take_snapshot(bus)
            before = (await memory.stats()).digest, await memory.recall("home", as_of_seq=first.seq)
            await cli(url, "backup", file)
            refused = await cli(url, "restore", file, check=False)
            assert refused.returncode and "already holds events" in refused.stderr
        local_nats.kill()
        shutil.rmtree(local_nats.store)
        await asyncio.to_thread(local_nats.start)
        async with services(url, "recall", "replay", "substrate"):
            cut_short = await cli(url, "restore", "-", stdin=file.read_bytes()[:-40], check=False)
            assert cut_short.returncode and "cut short" in cut_short.stderr
            await cli(url, "restore", "-", stdin=file.read_bytes())
            after = (await memory.stats()).digest, await memory.recall("home", as_of_seq=first.seq)
            assert after == before
            assert (await memory.substrate()).absorbs == 1
            assert (await service_status(bus, "recall")).figures["embedded"] == 0


async def recreate(bus):
    await bus.jetstream(f"STREAM.DELETE.{streams.MEMORY}")
    await streams.declare_streams(bus)
    await bus.store([("KANNAKA.events.ada.memory.remember", b'{"content": "New"}')] * 5)


DAMAGE = {
    "purged": (lambda bus: bus.jetstream(f"STREAM.PURGE.{streams.MEMORY}"), 0),
    "cut at the start": (
        lambda bus: bus.jetstream(f"STREAM.PURGE.{streams.MEMORY}", {"seq": 2}),
        2,
    ),
    "holed": (lambda bus: streams.delete_messages(bus, streams.MEMORY, [2]), 2),
    "cut at the end": (lambda bus: streams.delete_messages(bus, streams.MEMORY, [3]), 2),
    "deleted": (lambda bus: bus.jetstream(f"STREAM.DELETE.{streams.MEMORY}"), 0),
    "re-created": (recreate, 5),
}


@pytest.mark.parametrize("name", DAMAGE)
@pytest.mark.parametrize("while_running", [True, False])
async def test_a_damaged_log_is_never_served_as_whole(url, bus, name, while_running):
    damage, left = DAMAGE[name]
    async with reverie.connect(url, agent="ada") as memory:

        async def refused():
            try:
                await memory.stats()
            except reverie.Damaged as error:
                return "accept-loss" in str(error)
            pytest.fail("a damaged log was served")

        async def served():
            return (await service_status(bus, "recall")).ready

        async with services(url, "recall"):
            written = await memory.remember_many([{"content": f"Fact {n}"} for n in range(3)])
            await memory.stats(after_seq=written.seq)
            await take_snapshot(bus)
            if while_running:
                await damage(bus)
                assert await refused()
        if not while_running:
            await damage(bus)
        async with services(url, "recall", ready=False):
            assert await refused()
            await cli(url, "events", "accept-loss")
            await eventually(served)
            assert (await memory.stats()).count == left


async def test_a_snapshot_salvages_what_a_purge_took(url, bus):
    await bus.store([("KANNAKA.events.ada.memory.remember", b'{"content": "Precious"}')])
    await take_snapshot(bus)
    await bus.jetstream(f"STREAM.PURGE.{streams.MEMORY}")
    assert "damaged" in (await cli(url, "export", "--agent", "ada", check=False)).stderr
    salvaged = await cli(url, "export", "--agent", "ada", "--salvage")
    assert json.loads(salvaged.stdout)["content"] == "Precious"
