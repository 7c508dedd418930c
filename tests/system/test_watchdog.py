"""When a server is restarted, and when it is left alone."""

import asyncio
import os
import signal

import pytest

from disks import WatchedNats, small_disk
from reverie.protocol import subjects
from reverie_engine.log import integrity, streams
from reverie_engine.log.bus import JetStreamError, open_bus
from reverie_services.cli.local import instance
from reverie_services.cli.local.children import Children
from servers import eventually

GAVE_UP = "[ERR] JetStream stream '$G > T3_MEMORY' critical write error: input/output error"


@pytest.fixture
def nats(tmp_path):
    with WatchedNats(tmp_path / "nats", probe_seconds=0.2, patience=3) as nats:
        yield nats


async def restarted(nats, times):
    async def check():
        return nats.restarts >= times

    await eventually(check)


@pytest.mark.parametrize("filling", ["an empty stream", "a stream", "a stream's last file"])
async def test_writes_are_refused_on_a_full_disk_and_leave_no_hole(tmp_path, filling):
    event = ("KANNAKA.events.ada.memory.note", bytes(900_000))
    before = {"an empty stream": 0, "a stream": 1, "a stream's last file": 9}[filling]
    with small_disk(tmp_path / "disk") as disk, WatchedNats(disk.path) as nats:
        async with nats.watching():
            async with open_bus(nats.url) as bus:
                await streams.declare_streams(bus)
                await bus.store([(subjects.state("something"), b"1"), *[event] * before])
                disk.fill()
                await bus.send(*event)
                await restarted(nats, 1)
            async with open_bus(nats.url) as bus:
                with pytest.raises(JetStreamError, match="insufficient resources"):
                    await bus.store([event])
            await asyncio.sleep(0.4)
            assert nats.restarts == 1
            disk.free()
            await restarted(nats, 2)
            async with open_bus(nats.url) as bus:
                assert await bus.store([event]) == [before + 1]
                await integrity.audit(bus, streams.MEMORY)


async def test_restarts_that_do_not_help_slow_down(tmp_path):
    with WatchedNats(tmp_path / "nats") as nats:
        async with nats.watching():
            for _ in range(50):
                nats.watchdog.read(GAVE_UP)
                await asyncio.sleep(0.05)
            assert 1 <= nats.restarts <= 3


async def test_a_hung_server_is_restarted_and_the_next_gets_longer(nats):
    async with nats.watching():
        await asyncio.sleep(1)
        nats.process.send_signal(signal.SIGSTOP)
        await restarted(nats, 1)
        await asyncio.sleep(0.6)
        nats.process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(1.5)  # enough for three missed probes, but not for six
        nats.process.send_signal(signal.SIGCONT)
        await asyncio.sleep(0.5)
        assert nats.restarts == 1


async def test_a_server_that_has_yet_to_answer_is_left_to_open_its_store(nats):
    nats.process.send_signal(signal.SIGSTOP)
    async with nats.watching():
        await asyncio.sleep(2)
        assert nats.restarts == 0


async def test_a_child_that_is_replaced_is_not_also_restarted(tmp_path):
    starts = tmp_path / "starts"
    child = ("nats", ["sh", "-c", f"echo $$ >>{starts}; exec sleep 60"], dict(os.environ))
    with instance.claimed(tmp_path) as lock, Children(lock) as children:
        children.start(*child)
        keeping = asyncio.create_task(children.keep_alive())
        await asyncio.sleep(0.2)
        async with children.replacing("nats"):
            await asyncio.sleep(0.3)
            children.start(*child)
        await asyncio.sleep(1.5)
        keeping.cancel()
        first, _ = starts.read_text().split()
        with pytest.raises(ProcessLookupError):
            os.kill(int(first), 0)
        assert children.stopped() == []
