"""When a server is restarted, and when it is left alone."""

import asyncio
import os
import signal

import pytest

from disks import WatchedNats, small_disk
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


async def test_a_server_that_gave_up_is_restarted_only_once_there_is_room(tmp_path):
    with small_disk(tmp_path / "disk") as disk, WatchedNats(disk.path) as nats:
        async with nats.watching():
            await asyncio.sleep(0.1)
            disk.fill(leaving=100_000)
            nats.watchdog.read(GAVE_UP)
            await asyncio.sleep(1)
            assert nats.restarts == 0
            disk.free()
            await restarted(nats, 1)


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


async def test_a_restart_kills_a_child_that_will_not_stop_and_starts_just_one(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("reverie_services.cli.local.children._GRACE_SECONDS", 0.5)
    starts = tmp_path / "starts"
    stubborn = ["sh", "-c", f"trap '' TERM; echo $$ >>{starts}; exec sleep 60"]
    with instance.claimed(tmp_path) as lock, Children(lock) as children:
        children.start("nats", stubborn, dict(os.environ))
        keeping = asyncio.create_task(children.keep_alive())
        await asyncio.sleep(0.2)
        await children.restart("nats")
        await asyncio.sleep(1.5)
        keeping.cancel()
        first, _ = starts.read_text().split()
        with pytest.raises(ProcessLookupError):
            os.kill(int(first), 0)
        assert children.stopped() == []
