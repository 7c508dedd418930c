import asyncio

from reverie.log import streams, tail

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
