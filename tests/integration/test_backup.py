"""A backup is whole, or it is refused."""

import asyncio
import hashlib
import io
import os
import random
import struct
import subprocess

import pytest

import reverie
from paths import FIXTURES
from reverie_engine.log import streams
from reverie_engine.log.bus import open_bus
from reverie_engine.log.fast_client import FastClient
from reverie_engine.storage.backup import saving
from reverie_engine.storage.backup.restoring import restore
from servers import REVERIE, LocalNats, cli, eventually

SUBJECT = "KANNAKA.events.ada.memory.remember"
MAGIC = b"REVERIE-BACKUP-1\n"


async def fill(bus, megabytes):
    """With events that do not compress."""
    noise = random.Random(0)
    await bus.store([(SUBJECT, noise.randbytes(100_000)) for _ in range(megabytes * 10)])


def frames_of(data):
    """All but the hash."""
    frames, at = [], len(MAGIC)
    while at < len(data):
        end = at + 5 + struct.unpack_from("<I", data, at + 1)[0]
        frames.append(data[at:end])
        at = end
    return frames[:-1]


def with_a_good_hash(frames):
    data = MAGIC + b"".join(frames)
    return data + struct.pack("<cI", b"H", 32) + hashlib.sha256(data).digest()


async def creation_times(bus):
    return [(await streams.stream_state(bus, name)).created for name in streams.SUBJECTS]


async def test_a_pipe_may_pause_for_ten_seconds(tmp_path):
    impatient = 'ping_interval: "1s"\nping_max: 2\n'
    spool = tmp_path / "spool"
    spool.mkdir()
    with LocalNats(tmp_path / "from", impatient) as source, LocalNats(tmp_path / "to") as target:
        async with open_bus(source.url) as bus:
            await streams.declare_streams(bus)
            await fill(bus, 20)
        environment = os.environ | {"REVERIE_NATS_URL": source.url, "TMPDIR": str(spool)}
        process = await asyncio.create_subprocess_exec(
            *REVERIE, "backup", "-", stdout=subprocess.PIPE, env=environment
        )
        start = await process.stdout.readexactly(500_000)
        await asyncio.sleep(10)
        assert list(spool.iterdir()) == []
        rest, _ = await process.communicate()
        assert process.returncode == 0
        await cli(target.url, "restore", "-", stdin=start + rest)
        async with open_bus(target.url) as bus:
            assert (await streams.head(bus, streams.MEMORY)).seq == 200


@pytest.mark.parametrize("lost", ["one chunk", "every chunk from one on"])
async def test_a_backup_that_loses_chunks_fails(bus, monkeypatch, lost):
    await fill(bus, 2)
    deliver, large = FastClient._process_msg, 0

    async def lossy(self, sid, subject, reply, data, headers):
        nonlocal large
        large += len(data) > 100_000
        dropped = large == 3 if lost == "one chunk" else large >= 3
        if not (dropped and len(data) > 100_000):
            await deliver(self, sid, subject, reply, data, headers)

    monkeypatch.setattr(FastClient, "_process_msg", lossy)
    with pytest.raises(reverie.ReverieError, match="was lost"):
        await saving.back_up(bus, io.BytesIO(), int)


async def test_a_backup_fails_at_once_when_the_server_dies(local_nats, bus):
    await fill(bus, 20)

    def kill_partway(size):
        if size > 100_000:
            local_nats.kill()

    async with asyncio.timeout(10):
        with pytest.raises(reverie.Unavailable):
            await saving.back_up(bus, io.BytesIO(), kill_partway)
    local_nats.start()

    async def reconnected():
        return bus.nats.is_connected

    await eventually(reconnected)
    assert (await saving.back_up(bus, io.BytesIO(), int))[streams.MEMORY] == 200


@pytest.mark.parametrize("written_by", ["2.10", "2.15"])
@pytest.mark.parametrize("lost", [-3, -1])
async def test_lost_chunks_are_found_though_the_hash_is_right(url, bus, written_by, lost):
    """In the first file each chunk is a whole compressed block, so the rest still decompress."""
    frames = frames_of((FIXTURES / "backups" / f"nats-{written_by}.backup").read_bytes())
    del frames[lost]
    before = await creation_times(bus)
    refused = await cli(url, "restore", "-", stdin=with_a_good_hash(frames), check=False)
    assert refused.returncode and f"lacks part of {streams.MEMORY}" in refused.stderr
    assert await creation_times(bus) == before
    assert await bus.store([(SUBJECT, b"{}")]) == [1]


async def test_a_backup_from_the_oldest_server_restores_on_any(url, bus):
    await cli(url, "restore", FIXTURES / "backups" / "nats-2.10.backup")
    assert (await streams.head(bus, streams.MEMORY)).seq == 400


async def test_a_server_that_is_too_old_for_a_backup_is_named(bus):
    bus.nats._current_server.server_version = "2.10.27"
    before = await creation_times(bus)
    file = io.BytesIO((FIXTURES / "backups" / "nats-2.15.backup").read_bytes())
    with pytest.raises(reverie.Unavailable, match=r"2\.10, is too old .* needs 2\.15"):
        await restore(bus, file, int)
    assert await creation_times(bus) == before


async def test_a_server_before_2_10_is_refused_at_once(url):
    async with open_bus(url) as bus, asyncio.timeout(5):
        bus.nats._current_server.server_version = "2.9.10"
        with pytest.raises(reverie.Unavailable, match=r"nats-server 2\.9.*2\.10 or later"):
            await streams.prepare(bus)
        assert (await bus.jetstream("STREAM.NAMES"))["total"] == 0
