"""A disk that fills up, and a store that reaches its limit."""

import asyncio
import os
import subprocess
from contextlib import suppress

import pytest

import reverie
from clusters import deployed_nats
from disks import small_disk
from paths import ROOT
from reverie.protocol import subjects
from reverie_engine.log import streams, tail
from reverie_engine.log.bus import open_bus
from servers import (
    LocalNats,
    cli,
    eventually,
    free_port,
    needs,
    server_version,
    up,
    wait_until_ready,
)

# A derived stream, so that no service spends time on the bulk.
BULK = (subjects.snapshot_part("bulk"), bytes(500_000))
TOO_BIG_FOR_A_FULL_DISK = ("KANNAKA.events.bo.memory.note", bytes(20_000))


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        yield disk


async def is_stored(bus, message):
    """2.15 does not answer a write that fails."""
    with suppress(reverie.Unavailable, TimeoutError):
        async with asyncio.timeout(1):
            return await bus.store([message])
    return False


async def test_up_serves_reads_on_a_full_disk_and_writes_once_there_is_room(disk):
    folder = disk.path / "data"
    async with (
        up(folder) as (url, _),
        reverie.connect(url, agent="ada") as ada,
        open_bus(url) as bus,
    ):
        await ada.remember("Ada lives in Lisbon.")
        acknowledged = {}

        async def write():
            message = ("KANNAKA.events.bo.memory.note", os.urandom(3000))
            if sequences := await is_stored(bus, message):
                acknowledged[sequences[0]] = message[1]
            return sequences

        disk.fill(leaving=200_000)
        while await write():
            pass
        assert acknowledged and (await ada.recall("Lisbon")).results
        disk.free()
        await eventually(write)
        stored = []
        await tail.read(bus, streams.MEMORY, stored.extend)
        assert acknowledged.items() <= {message.seq: message.data for message in stored}.items()
        await ada.remember("Ada plays the cello.")
        assert (await ada.stats()).count == 2


async def test_up_starts_on_a_full_disk(disk):
    folder = disk.path / "data"
    async with up(folder) as (url, _):
        await cli(url, "remember", "Ada lives in Lisbon.", "--agent", "ada")
    (folder / "reverie.log").unlink()
    disk.fill()
    async with up(folder) as (url, printed), reverie.connect(url, agent="ada") as ada:
        assert "is full" in printed
        assert (await ada.recall("Lisbon")).results
        disk.free()
        await wait_until_ready(url, "worlds")
        await ada.remember("Ada plays the cello.")
        assert (await ada.stats()).count == 2


async def test_recall_starts_and_reads_on_a_server_that_takes_no_write(tmp_path):
    async with up(tmp_path) as (url, _), open_bus(url) as bus:
        await cli(url, "remember", "Ada lives in Lisbon.", "--agent", "ada")
        await bus.store([BULK] * 4)
    async with up(tmp_path, {"REVERIE_STORE_LIMIT": "1MB"}) as (url, _):
        assert "Lisbon" in (await cli(url, "recall", "Lisbon", "--agent", "ada")).stdout


async def test_a_new_data_directory_on_a_full_disk_gets_one_clear_message(disk):
    disk.fill()
    options = ["--data-dir", disk.path / "data", "--port", free_port()]
    done = await cli("", "up", "--detach", *options, check=False)
    assert done.returncode == 1 and "No space left on device" in done.stderr


async def test_the_store_stops_at_its_limit_and_otherwise_only_at_the_disk(disk):
    folder = disk.path / "data"
    async with up(folder, {"REVERIE_STORE_LIMIT": "20MB"}) as (url, _), open_bus(url) as bus:
        await cli(url, "remember", "Ada lives in Lisbon.", "--agent", "ada")
        await bus.store([BULK] * 38)
        with pytest.raises(reverie.Unavailable, match="insufficient resources"):
            await bus.store([BULK] * 4)
        assert "Lisbon" in (await cli(url, "recall", "Lisbon", "--agent", "ada")).stdout
    async with up(folder) as (url, _), open_bus(url) as bus:  # more than half full
        assert await bus.store([BULK])


async def test_the_compose_server_takes_writes_after_a_restart_on_a_half_full_disk(disk):
    nats = deployed_nats(disk.path)
    with nats:
        async with open_bus(nats.url) as bus:
            await streams.declare_streams(bus)
            await bus.store([BULK] * 38)
    with nats:
        async with open_bus(nats.url) as bus:
            assert await bus.store([BULK]) == [39]


async def test_the_compose_health_check_ends_a_stuck_server_once_there_is_room(disk, tmp_path):
    script = ROOT / "deploy/nats-health"
    # The image has only BusyBox's programs.
    for name in ("nc", "tail", "dd", "rm", "sh"):
        (tmp_path / name).symlink_to(needs("busybox"))
    with deployed_nats(disk.path) as nats:
        arguments = [nats.store, str(nats.monitoring_port), str(nats.process.pid)]

        def healthy():
            done = subprocess.run(["sh", script, *arguments], env={"PATH": str(tmp_path)})
            return done.returncode == 0

        async with open_bus(nats.url) as bus:
            await streams.declare_streams(bus)
            assert healthy()
            disk.fill()
            assert not await is_stored(bus, TOO_BIG_FOR_A_FULL_DISK)
            if server_version() >= (2, 15):
                assert not healthy()
            await asyncio.sleep(0.2)
            assert nats.process.poll() is None
            disk.free()
            if not healthy():
                nats.process.wait(10)
                nats.start()  # as Docker does
            assert await eventually(lambda: is_stored(bus, TOO_BIG_FOR_A_FULL_DISK))
            assert healthy()


async def test_a_deletion_that_a_full_disk_interrupts_is_logged_and_a_restore_ends_it(
    disk, tmp_path, caplog
):
    def stored(server):
        files = (path for path in server.store.rglob("*") if path.is_file())
        return any(b"xylophone" in path.read_bytes() for path in files)

    texts = [b'{"content": "%s"}' % word for word in (b"Tea", b"A xylophone", b"Rain")]
    with deployed_nats(disk.path) as nats:
        async with open_bus(nats.url) as bus:
            await streams.declare_streams(bus)
            await bus.store([("platform.t3_memory.written.ada", text) for text in texts])
            disk.fill()
            with suppress(reverie.Unavailable):
                await streams.delete_messages(bus, streams.T3, [2])
    disk.free()
    with nats, LocalNats(tmp_path / "new") as new:
        assert stored(nats) == ("interrupted" in caplog.text)
        await cli(nats.url, "backup", tmp_path / "backup")
        await cli(new.url, "restore", tmp_path / "backup")
        assert not stored(new)
