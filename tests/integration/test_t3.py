"""What recall announces, and what a restart makes of it."""

import asyncio
import base64
import json

import reverie
from reverie_engine.log import streams, tail
from reverie_engine.serving.status import service_status
from servers import eventually, services


async def announced(bus):
    messages = []
    await tail.read(bus, streams.T3, messages.extend)
    return [(message.subject, json.loads(message.data)) for message in messages]


async def embedded(bus):
    return (await service_status(bus, "recall")).figures["embedded"]


async def test_every_version_and_forget_is_announced(memory, bus):
    first = await memory.remember("Ada likes tea", memory_id="m", source="ada")
    await memory.revise("m", importance=0.9)
    await memory.remember("Ada likes tea", memory_id="twin")
    await memory.stats(after_seq=(await memory.forget("m")).seq)
    events = await announced(bus)
    assert [subject.split(".")[2] for subject, _ in events] == ["written"] * 3 + ["forgotten"]
    written, forgotten = events[0][1], events[-1][1]
    assert written | {"workspace_id": "ada", "log_seq": first.seq, "source": "ada"} == written
    assert {"memory_id", "embedding_id", "recorded_at", "event_id", "content"} <= set(written)
    assert len(base64.b64decode(written["vectors"][0]["int8"])) == 384
    assert (forgotten["memory_id"], forgotten["erased"]) == ("m", False)
    assert await embedded(bus) == 1


async def test_a_restart_embeds_nothing_again_and_catches_up(url, bus):
    async with reverie.connect(url, agent="ada") as memory:
        async with services(url, "recall"):
            written = await memory.remember_many([{"content": f"Fact {n}"} for n in range(30)])
            before = await memory.recall("fact 7", after_seq=written.seq)
        (seq,) = await bus.store([("KANNAKA.events.ada.memory.remember", b'{"content": "Late"}')])
        async with services(url, "recall"):
            assert (await memory.stats(after_seq=seq)).pending == 0
            assert await memory.recall("fact 7", as_of_seq=written.seq, at=before.view.at) == before
            assert await embedded(bus) == 1
    assert len(await announced(bus)) == 31


async def test_a_lost_stream_is_announced_again_with_the_same_ids(url, bus):
    ids = []
    async with reverie.connect(url, agent="ada") as memory:
        for _ in range(2):
            async with services(url, "recall"):
                written = await memory.remember("Ada likes tea", event_id="e")
                await memory.stats(after_seq=written.seq)
            ids.append([event["event_id"] for _, event in await announced(bus)])
            await bus.jetstream(f"STREAM.DELETE.{streams.T3}")
    assert ids[0] == ids[1] != []


async def test_other_producers_vectors_are_not_joined(url, bus):
    await bus.store([("KANNAKA.events.ada.memory.remember", b'{"content": "Ada likes tea"}')])
    vector = {"int8": base64.b64encode(bytes([1]) * 384).decode(), "scale": 0.05}
    forged = {"log_seq": 1, "content": "Ada likes tea", "vectors": [vector]}
    subject = "platform.t3_memory.written.ada"
    await bus.store([(subject, json.dumps(forged).encode()), (subject, b"junk")])
    async with services(url, "recall"), reverie.connect(url, agent="ada") as memory:
        (hit,) = await memory.recall("Ada likes tea", after_seq=1)
    assert hit.similarity > 0.99


async def test_the_service_rides_out_a_server_crash(local_nats, memory):
    await memory.remember("Before the crash")
    local_nats.kill()
    await asyncio.to_thread(local_nats.start)

    async def written():
        try:
            return await memory.remember("After the crash", event_id="after")
        except reverie.Unavailable:
            return None

    stats = await memory.stats(after_seq=(await eventually(written)).seq)
    assert (stats.count, stats.pending) == (2, 0)
