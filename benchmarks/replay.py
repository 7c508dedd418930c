"""Replay from zero and from a snapshot, each beside its reference."""

import asyncio
import itertools
import json
import random
import sys
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable

import nats
import uvloop

import reverie
from benchmarks import corpus, rig
from reverie.protocol import subjects
from reverie.protocol.reads import Recall
from reverie.protocol.vectors import DEFAULT_SPACE
from reverie_engine.embedding.vectors import QueryVector, dequantise
from reverie_engine.log import streams
from reverie_engine.log.bus import Bus
from reverie_engine.ranking.results import warm_up
from reverie_engine.reading.recall import PreparedRecall
from reverie_engine.reading.views import view_of
from reverie_engine.storage import substrate_history
from reverie_engine.storage.projection import Projection

report = rig.Report("replay")


async def bare_read(bus: Bus, *names: str) -> None:
    """A pull consumer that only counts, on nats-py's own client."""
    async with await nats.connect(bus.url) as client:
        for stream in names:
            total = (await streams.head(bus, stream)).seq
            request = {"stream_name": stream, "config": {"ack_policy": "none", "mem_storage": True}}
            name = (await bus.jetstream(f"CONSUMER.CREATE.{stream}", request))["name"]
            await _drain(client, f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{name}", total)


async def _drain(client: nats.NATS, subject: str, total: int) -> None:
    counter, done, inbox = itertools.count(1), asyncio.Event(), client.new_inbox()

    async def receive(_) -> None:
        if (count := next(counter)) == total:
            done.set()
        elif count % 1000 == 0:
            await client.publish(subject, b"1000", inbox)

    subscription = await client.subscribe(inbox, cb=receive)
    await client.publish(subject, b"2000", inbox)
    await done.wait()
    await subscription.unsubscribe()


async def to_searchable(bus: Bus, from_snapshots: bool) -> None:
    projection = Projection(bus, DEFAULT_SPACE)
    await projection.load(from_snapshots=from_snapshots)
    hrm, request = projection.hrm("a0"), Recall("deadline")
    found = PreparedRecall(view_of(hrm, request, time.time_ns() // 1000), request)
    reply = found.finish(QueryVector(dequantise(hrm.passages.vectors(0)[0])), 1 << 20)
    assert reply.results and not reply.pending and bool(projection.started_from) == from_snapshots


def eventsourcing_rate(count: int) -> float:
    from eventsourcing.application import Application
    from eventsourcing.domain import Aggregate, event

    class Note(Aggregate):
        @event("Remembered")
        def __init__(self, fields: dict) -> None:
            self.fields = fields

    globals()["Note"], Note.__qualname__ = Note, "Note"
    Note.Remembered.__qualname__ = "Note.Remembered"
    with tempfile.NamedTemporaryFile(suffix=".db") as file:
        store = Application(
            {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": file.name}
        )
        store.save(*(Note(fields) for fields, _ in corpus.memories(count)))
        started, state = time.perf_counter(), {}
        for start in range(1, count + 1, 1000):
            for stored in store.recorder.select_notifications(start, 1000):
                state[stored.originator_id] = store.mapper.to_domain_event(stored).fields
        assert len(state) == count
        return count / (time.perf_counter() - started)


async def in_turns(*works: Callable[[], Awaitable]) -> list[float]:
    """The median seconds of each, over three rounds."""
    rounds = [[await rig.seconds(work()) for work in works] for _ in range(3)]
    return [rig.p50(own) for own in zip(*rounds, strict=True)]


async def memories(size: int) -> None:
    async with rig.server(memories=size) as bus:
        bare, zero = await in_turns(
            lambda: bare_read(bus, streams.MEMORY, streams.T3),
            lambda: to_searchable(bus, from_snapshots=False),
        )
        report.add(f"{size:,}: bare consumer, memories/s", size / bare)
        report.add(f"{size:,}: replay from zero, memories/s", size / zero)
        report.add(f"{size:,}: from zero / bare consumer", bare / zero, at_least=1 / 3)
        await rig.command(bus, "events", "snapshot")
        warm = await rig.seconds(to_searchable(bus, from_snapshots=True))
        report.add(f"{size:,}: replay from a snapshot, s", warm)
        report.add(f"{size:,}: times faster than from zero", zero / warm, at_least=5)
        if size <= 100_000:
            await during_snapshots(bus)


async def during_snapshots(bus: Bus) -> None:
    async with rig.running(bus, "recall"), reverie.connect(bus.url, agent="a0") as memory:
        idle = await rig.latencies(memory.recall, corpus.queries(800))
        busy = []
        for _ in range(2):
            taking = asyncio.create_task(rig.command(bus, "events", "snapshot"))
            queries = itertools.cycle(corpus.queries(800))
            while not taking.done():
                busy += await rig.latencies(memory.recall, [next(queries)], warm_up=0)
            await taking
    report.add("recall p99, idle, ms", rig.p99(idle))
    report.add("recall p99 during a snapshot / idle", rig.p99(busy) / rig.p99(idle), at_most=2)


async def substrate(size: int) -> None:
    rng = random.Random(0)
    absorbs = (
        {
            "event_id": str(uuid.UUID(int=rng.getrandbits(128))),
            "agent_id": f"agent{rng.randrange(50)}",
            "class_index": rng.randrange(96),
            "amplitude": rng.random(),
            "phase": rng.uniform(0, 6.28),
            "frequency": rng.random(),
            "ts": f"2026-05-15T14:{rng.randrange(60):02}:{rng.randrange(60):02}.{n % 1000:03}Z",
        }
        for n in range(size)
    )
    async with rig.server() as bus:
        await bus.store(
            [(subjects.substrate_event("absorb"), json.dumps(a).encode()) for a in absorbs]
        )
        bare, ours = await in_turns(
            lambda: bare_read(bus, streams.SUBSTRATE), lambda: substrate_history.load(bus)
        )
    report.add("substrate replay, events/s", size / ours)
    report.add("substrate replay / bare consumer", bare / ours, at_least=0.5)


async def main(sizes: list[int]) -> None:
    warm_up(DEFAULT_SPACE)
    await substrate(200_000)
    for size in sizes:
        await memories(size)
    report.add("eventsourcing on SQLite into a dict, events/s", eventsourcing_rate(100_000))


if __name__ == "__main__":
    uvloop.run(main([int(size) for size in sys.argv[1:]] or [100_000, 1_000_000]))
