import asyncio
import json
import os
from contextlib import nullcontext

import pytest

import reverie
from chaos.run import chaos
from chaos.system import Proxy
from chaos.workload import Worker
from disks import small_disk
from reverie_engine.log import streams
from reverie_engine.serving import server
from servers import eventually, services


async def test_a_short_run_of_every_fault_breaks_nothing(tmp_path):
    with small_disk(tmp_path / "disk", 64) if os.geteuid() == 0 else nullcontext() as disk:
        violations, done = await chaos(tmp_path, seed=1, count=13, disk=disk)
    assert violations == [] and done["writes"] > 60 and done["refuse_leases"]


async def test_the_checker_notices_a_dropped_write(memory):
    worker = Worker(memory, 0, drop_a_write=True)
    for _ in range(4):
        await worker.remember()
    await worker.audit()
    assert "lost" in worker.violations[0]


async def test_an_error_says_whether_the_fate_of_a_write_is_unknown(local_nats, bus, memory):
    await memory.remember("First")
    async with (
        Proxy(local_nats.port) as proxy,
        reverie.connect(proxy.url, agent="ada", timeout=0.5) as slow,
    ):
        proxy.delay = 0.4
        with pytest.raises(reverie.TimedOut, match="may or may not") as unknown:
            await slow.remember("Second")
    await memory.remember("Second", event_id=unknown.value.event_id)
    info = await bus.jetstream(f"STREAM.INFO.{streams.MEMORY}")
    full = info["config"] | {"max_bytes": info["state"]["bytes"] + 1}
    await bus.jetstream(f"STREAM.UPDATE.{streams.MEMORY}", full)
    with pytest.raises(reverie.Unavailable, match="maximum bytes") as failed:
        await memory.remember("Third")
    assert not isinstance(failed.value, reverie.TimedOut) and (await memory.stats()).count == 2


async def test_filling_a_quota_through_the_api_drops_no_event(bus, memory):
    info = await bus.jetstream(f"STREAM.INFO.{streams.MEMORY}")
    await bus.jetstream(f"STREAM.UPDATE.{streams.MEMORY}", info["config"] | {"max_bytes": 20_000})
    hasty = reverie.Client(bus, "ada", retries=False)
    writes = (hasty.remember("x" * size) for size in range(400, 0, -1))
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    stored = sum(not isinstance(outcome, Exception) for outcome in outcomes)
    assert 0 < stored == (await memory.stats()).count < 400


async def test_a_spool_holds_writes_and_delivers_them_in_order(local_nats, url, tmp_path):
    local_nats.kill()
    options = {"agent": "ada", "spool": tmp_path / "spool"}
    async with reverie.connect(url, **options) as memory:
        first = await memory.remember("Porto")
        replies = [first, await memory.revise(first.memory_id, "Lisbon")]
        replies += [
            await memory.revise("nobody", "x"),
            await memory.remember_many([{"content": "Tea"}]),
        ]
        with pytest.raises(reverie.InvalidInput):
            await memory.remember(" ")
    assert all(reply.queued for reply in replies)
    await asyncio.to_thread(local_nats.start)
    async with services(url, "recall"), reverie.connect(url, **options) as memory:
        await asyncio.wait_for(memory.spool.drained(), 10)
        versions = (await memory.history(first.memory_id)).versions
        assert [version.content for version in versions] == ["Porto", "Lisbon"]
        assert (await memory.get(replies[3].memory_ids[0])).memory.content == "Tea"
        assert [one.verb for one in memory.spool.refused()] == ["revise"]
        assert not (await memory.remember("Live")).queued


async def test_overload_gets_a_quick_busy(memory, bus, monkeypatch):
    monkeypatch.setattr(server, "MAX_IN_FLIGHT", 8)
    asked = (bus.request("KANNAKA.api.ada.recall", b'{"query": "x"}', 5, "") for _ in range(200))
    codes = [
        json.loads(reply.data).get("error", {}).get("code")
        for reply in await asyncio.gather(*asked)
    ]
    assert set(codes) == {None, "busy"}
    assert len(await asyncio.gather(*(memory.stats() for _ in range(20)))) == 20


async def test_bytes_that_are_not_text_in_a_subject_or_header_stop_nothing(local_nats, memory):
    _, writer = await asyncio.open_connection("127.0.0.1", local_nats.port)
    header, body = b"NATS/1.0 \xff\xff\xff \xff\r\n\r\n", b'{"content": "Kept"}'
    sizes = b"%d %d" % (len(header), len(header) + len(body))
    writer.write(
        b'CONNECT {"headers": true}\r\nPUB KANNAKA.events.\xff.memory.remember 2\r\n{}\r\n'
    )
    writer.write(
        b"HPUB KANNAKA.events.ada.memory.remember " + sizes + b"\r\n" + header + body + b"\r\n"
    )

    async def kept():
        return (await memory.stats()).count

    assert await eventually(kept, timeout=10) == 1
    writer.close()
