"""A restore is all or nothing, whatever else is going on."""

import asyncio
import io
import itertools
import json
import os
import subprocess
from contextlib import suppress

import pytest

import reverie
from paths import FIXTURES
from reverie_engine.log import integrity, streams
from reverie_engine.log.bus import Bus, open_bus, persistently
from reverie_engine.storage.backup import backup_file, fence, restoring
from servers import REVERIE, LocalNats, cli, eventually, services

V1 = FIXTURES / "v1" / "server.backup"
EXPECTED = json.loads((FIXTURES / "v1" / "expected.json").read_text())
RAW_SUBJECTS = [
    "KANNAKA.events.bo.memory.remember",
    "KANNAKA.events.substrate.anchor",
    "KANNAKA.snapshots.bo.chunk.x",
    "platform.t3_memory.junk.bo",
    "platform.worlds.junk.bo",
]


async def restore_v1(bus):
    return await restoring.restore(bus, io.BytesIO(V1.read_bytes()), int)


async def heads(bus):
    return {name: (await streams.head(bus, name)).seq for name in backup_file.ORDER}


def heads_of_v1():
    contents = backup_file.verify(io.BytesIO(V1.read_bytes()))
    return {saved.name: saved.state["last_seq"] for saved in contents.streams}


async def restore_that_waits_for_its_pipe(url):
    """The process, once it has begun to read."""
    process = await asyncio.create_subprocess_exec(
        *REVERIE, "restore", "-", "--nats-url", url, stdin=subprocess.PIPE, env=os.environ
    )
    async with open_bus(url) as bus:

        async def closed():
            config = await streams.stored_config(bus, streams.FENCE)
            return config and not streams.is_closed(config)

        await eventually(closed, timeout=10)
    return process


async def test_writes_during_a_restore_are_refused_or_kept(url, bus, memory):
    acknowledged, refusals = [], []

    async def keep_trying(write):
        for number in itertools.count():
            try:
                await write(number)
            except reverie.Unavailable as error:
                refusals.append(str(error))
            await asyncio.sleep(0.002)

    async def publish(number):
        subject, data = RAW_SUBJECTS[number % 5], b'{"content": "Raw %d"}' % number
        (seq,) = await bus.store([(subject, data)])
        acknowledged.append((backup_file.ORDER[(4, 3, 0, 1, 2)[number % 5]], seq, data))

    async def remember(number):
        written = await memory.agent("cy").remember(f"Fact {number}")
        acknowledged.append((streams.MEMORY, written.seq, b"Fact %d" % number))

    async def some_were_kept():
        return any(b"Fact" in data for _, _, data in acknowledged) and len(acknowledged) > 10

    async with services(url, "replay", "substrate"):
        process = await restore_that_waits_for_its_pipe(url)
        writes = (publish, remember, lambda _: streams.declare_streams(bus))
        writers = [asyncio.create_task(keep_trying(write)) for write in writes]
        await process.communicate(V1.read_bytes())
        assert process.returncode == 0
        await eventually(some_were_kept)
        for writer in writers:
            assert writer.cancel()
        await asyncio.wait(writers)
    assert refusals
    for stream, seq, data in acknowledged:
        assert data in (await streams.get_message(bus, stream, seq=seq)).data
    for cut, digest in EXPECTED["digests"].items():
        assert (await memory.stats(as_of=cut)).digest == digest


async def test_a_write_just_before_the_streams_close_is_kept(bus, monkeypatch):
    close = fence.Fence.close

    async def write_and_close(self):
        await bus.store([(RAW_SUBJECTS[0], b"Just in time")])
        await close(self)

    monkeypatch.setattr(fence.Fence, "close", write_and_close)
    with pytest.raises(reverie.InvalidInput, match="already holds events"):
        await restore_v1(bus)
    assert (await streams.get_message(bus, streams.MEMORY, seq=1)).data == b"Just in time"
    assert await bus.store([(RAW_SUBJECTS[0], b"Later")]) == [2]


async def test_a_killed_restore_is_not_served_and_can_be_run_again(url, bus):
    process = await restore_that_waits_for_its_pipe(url)
    with pytest.raises(reverie.Unavailable, match="another restore is running"):
        await restore_v1(bus)
    process.kill()
    await process.wait()
    assert await streams.declare_streams(bus) == []  # or `reverie up` could not start
    async with services(url, "recall", ready=False), reverie.connect(url, agent="ada") as ada:
        with pytest.raises(reverie.Unavailable, match="run `reverie restore` again"):
            await ada.stats()
        refused = await cli(url, "backup", "-", check=False)
        assert "a restore has not finished" in refused.stderr and not refused.stdout
        await cli(url, "restore", V1)

        async def served():
            with suppress(reverie.Unavailable):
                return (await ada.stats()).count

        assert await eventually(served)


class DyingBus(Bus):
    """Its connection closes for good after so many requests, as a killed process's would."""

    left = 0

    async def request(self, subject, *arguments):
        reply = await super().request(subject, *arguments)
        self.left -= ".INFO." not in subject
        if not self.left:
            self._closer = asyncio.current_task()
            await self.nats.close()
        return reply


async def test_a_restore_can_be_cut_off_after_any_step(url, bus, monkeypatch):
    monkeypatch.setattr(restoring, "_STALLED_UPLOAD_SECONDS", 0)
    monkeypatch.setattr(fence, "_RETRY_SECONDS", 0)
    whole = heads_of_v1()
    for steps in itertools.count(1):
        async with DyingBus.open(url) as doomed:
            doomed.left = steps
            with pytest.raises(reverie.Unavailable):
                await restore_v1(doomed)
        served = {}
        for name in whole:
            with suppress(streams.Restoring):
                served[name] = (await streams.head(bus, name)).seq
        assert not any(served.values()) or served.items() <= whole.items()
        if await streams.stored_config(bus, streams.FENCE) is None:
            break
        # The server may not have noticed yet that the first one's connection is closed.
        again = await persistently(lambda: restore_v1(bus), lambda e: "another" in str(e), 5)
        assert again.positions == whole == await heads(bus)
        for name in streams.SUBJECTS:
            await bus.jetstream(f"STREAM.DELETE.{name}")
        await streams.declare_streams(bus)
    assert served == whole and steps > 30


async def test_half_of_a_restore_stays_closed_when_the_server_restarts(local_nats, monkeypatch):
    monkeypatch.setattr(restoring, "_STALLED_UPLOAD_SECONDS", 0)
    chunks = itertools.count(1)

    def kill_partway(_):
        if next(chunks) == 7:
            local_nats.kill()
            raise OSError("the power failed")

    async with open_bus(local_nats.url) as bus:
        with pytest.raises(reverie.Unavailable, match="run `reverie restore` again"):
            await restoring.restore(bus, io.BytesIO(V1.read_bytes()), kill_partway)
    local_nats.start()
    async with open_bus(local_nats.url) as bus:
        await streams.prepare(bus)
        with pytest.raises(streams.Restoring):
            await streams.head(bus, streams.T3)
        with pytest.raises(reverie.Unavailable, match="sealed"):
            await bus.store([(RAW_SUBJECTS[0], b"{}")])
        assert (await restore_v1(bus)).positions == heads_of_v1()


async def test_a_restore_that_the_server_has_no_room_for_is_undone(tmp_path, monkeypatch):
    monkeypatch.setattr(restoring, "_STALLED_UPLOAD_SECONDS", 0)
    file = io.BytesIO((FIXTURES / "backups" / "nats-2.10.backup").read_bytes())
    with LocalNats(tmp_path / "small", jetstream="max_file_store: 2MB") as server:
        async with open_bus(server.url) as bus:
            with pytest.raises(reverie.Unavailable, match="insufficient"):
                await restoring.restore(bus, file, int)
            assert not any((await heads(bus)).values())
            await integrity.audit(bus, streams.MEMORY)
            assert (await restore_v1(bus)).positions == heads_of_v1()


async def test_an_interrupted_restore_is_undone(bus, monkeypatch):
    monkeypatch.setattr(restoring, "_STALLED_UPLOAD_SECONDS", 0)
    sizes = []

    def interrupt_partway(size):
        sizes.append(size)
        if len(sizes) == 7:
            task.cancel()

    task = asyncio.create_task(
        restoring.restore(bus, io.BytesIO(V1.read_bytes()), interrupt_partway)
    )
    await asyncio.wait([task])
    assert task.cancelled() and not any((await heads(bus)).values())
    assert await bus.store([(RAW_SUBJECTS[0], b"{}")]) == [1]


async def test_a_chunk_that_reached_nobody_is_sent_again(url, bus):
    """As when a cluster has yet to pass on the subscription to the upload's subject."""
    known = set()

    class SlowToLearn(Bus):
        async def request(self, subject, *arguments):
            if subject.startswith("$JS.SNAPSHOT.RESTORE") and subject not in known:
                known.add(subject)
                subject = "nobody.listens"
            return await super().request(subject, *arguments)

    async with SlowToLearn.open(url) as slow:
        assert (await restore_v1(slow)).positions == heads_of_v1()
    assert len(known) == 5


async def test_a_running_worlds_does_not_promote_restored_rules_again(url, bus, memory):
    async with services(url, "worlds"):
        await memory.rules()
        await restore_v1(bus)
        (rule,) = (await memory.rules(status="approved")).rules
    assert rule.rule_id == EXPECTED["rule"]
    assert (await heads(bus))[streams.WORLDS] == heads_of_v1()[streams.WORLDS]
