import asyncio
import random

import pytest

from reverie_engine.log import streams, tail
from reverie_engine.log.fast_client import FastClient

SUBJECT = "KANNAKA.events.ada.memory.remember"


async def test_large_messages_all_arrive_in_order(bus):
    await bus.store([(SUBJECT, bytes([n]) * 900_000) for n in range(40)])
    seen = []
    await tail.read(bus, streams.MEMORY, seen.extend)
    assert [message.data[0] for message in seen] == list(range(40))
    assert (await bus.jetstream(f"CONSUMER.NAMES.{streams.MEMORY}"))["total"] == 0


async def test_a_read_ends_when_the_last_message_was_deleted(bus):
    await bus.store([(SUBJECT, b"x")] * 3)
    await bus.jetstream(f"STREAM.MSG.DELETE.{streams.MEMORY}", {"seq": 3})
    assert (await tail.read(bus, streams.MEMORY, lambda _: None)).seq == 2


async def test_a_lost_consumer_costs_no_message_and_repeats_none(bus):
    seen = []
    async with tail.Tail(bus, streams.MEMORY, seen.extend) as following:
        for _ in range(2):
            await following.reach((await bus.store([(SUBJECT, b"x")] * 1500))[-1])
            for name in (await bus.jetstream(f"CONSUMER.NAMES.{streams.MEMORY}"))["consumers"]:
                await bus.jetstream(f"CONSUMER.DELETE.{streams.MEMORY}.{name}")
        async with asyncio.timeout(5):
            await following.reach((await bus.store([(SUBJECT, b"x")]))[-1])
    assert [message.seq for message in seen] == list(range(1, 3002))


@pytest.mark.parametrize("seed", range(20))
async def test_a_sink_gets_whole_messages_however_the_bytes_are_cut(seed):
    rng, client, got = random.Random(seed), FastClient(), []
    client._sinks[1] = got.extend
    lookalike, header = b"\r\nMSG a 1 1\r\nx\r\n", b"NATS/1.0 408\r\n\r\n"
    sent, wire = [], b""
    for _ in range(50):
        sid, reply, headers = rng.choice([1, 1, 2]), rng.choice([b"", b"r"]), rng.random() < 0.2
        data = rng.choice([b"", lookalike, rng.randbytes(300)])
        body, verb = (header + data, b"HMSG") if headers else (data, b"MSG")
        sizes = b"%d " % len(header) * headers + b"%d" % len(body)
        wire += b"%s a %d %s\r\n%s\r\n" % (verb, sid, (reply + b" " + sizes).strip(), body)
        wire += rng.choice([b"", b"", b"+OK\r\n"])
        sent += [(b"a", reply, data, header if headers else None)] * (sid == 1)
    while wire:
        size = rng.choice([1, 7, 200, 5000])
        await client._ps.parse(wire[:size])
        wire = wire[size:]
    assert got == sent


async def test_a_form_feed_in_a_subject_stops_nothing(bus):
    odd = "KANNAKA.events.ada.memory.a\fb\vc"
    for headers in (None, {"a": "b"}):
        await bus.nats.request(odd, b"x", headers=headers)
    await bus.store([(SUBJECT, b"y")])
    seen = []
    async with asyncio.timeout(5):
        await tail.read(bus, streams.MEMORY, seen.extend)
    assert [message.data for message in seen] == [b"x", b"x", b"y"]
