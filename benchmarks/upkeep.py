"""Retention, erasure, shared search and rollback: what they leave behind, and what they cost."""

import asyncio
import sys
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from pathlib import Path

import uvloop

import reverie
from benchmarks import corpus, rig
from reverie_engine.log import streams
from reverie_engine.log.bus import Bus
from reverie_engine.serving.sharding import Shard
from reverie_engine.storage import snapshots

REVISIONS, BYTES_AN_EVENT = 20_000, 64
SERVICES = ("recall", "replay", "worlds")
report = rig.Report("upkeep")


async def footprint(bus: Bus) -> dict[str, float]:
    """Of a store whose services are stopped."""
    await rig.command(bus, "events", "snapshot")
    starts = []
    for _ in range(3):
        started = time.perf_counter()
        async with rig.running(bus, "recall") as processes:
            starts.append(time.perf_counter() - started)
            ram = rig.peak_gigabytes(processes["recall"]) * 1000
    files = [path for path in Path(bus.server.store.parent).rglob("*") if path.is_file()]
    disk = sum(path.stat().st_size for path in files)
    infos = [await bus.jetstream(f"STREAM.INFO.{name}") for name in streams.SUBJECTS]
    data = sum(info["state"]["bytes"] for info in infos)
    data += sum(path.stat().st_size for path in files if path.name.startswith("worlds"))
    sizes = {"data, MB": data / 1e6, "files, MB": disk / 1e6, "RAM, MB": ram}
    return sizes | {"start, s": rig.p50(starts)}


async def retention() -> None:
    found = {}
    for revisions in (0, REVISIONS):
        async with rig.server() as bus, reverie.connect(bus.url, agent="a") as memory:
            async with rig.running(bus, *SERVICES):
                await memory.remember("The counter stands at 0", memory_id="m")
                for start in range(0, revisions, 1000):
                    texts = (f"The counter stands at {n + 1}" for n in range(start, start + 1000))
                    events = [{"kind": "revise", "memory_id": "m", "content": t} for t in texts]
                    await memory.stats(after_seq=(await memory.append(events)).seq)
                await memory.retention(keep_history="0s")
                spent = await rig.command(bus, "prune", "--agent", "a")
                await asyncio.sleep(2)
            found[revisions] = await footprint(bus)
    report.add(f"pruning {REVISIONS:,} versions, until they are off the disk, s", spent)
    for name, fresh in found[0].items():
        allowance = REVISIONS * BYTES_AN_EVENT / 1e6 if name.endswith("MB") else 0
        report.add(f"fresh: {name}", fresh)
        report.add(f"pruned: {name}", found[REVISIONS][name], at_most=2 * fresh + allowance)


async def erasure() -> None:
    """`reverie erase` returns once the text is off the disk."""
    spent = defaultdict(list)
    cases = ("with no snapshot", "with a snapshot")
    for size in (1000, 100_000):
        async with rig.server(memories=size) as bus, reverie.connect(bus.url, agent="a0") as memory:
            await rig.worlds_progress(bus, [size])
            async with rig.running(bus, *SERVICES):
                ids = [one.memory_id for one in (await memory.list(6)).memories]
                for case, memory_id in zip(sorted(cases * 3, key=cases.index), ids, strict=True):
                    if case == cases[1] and not spent[size, case]:
                        await rig.command(bus, "events", "snapshot")
                    while case == cases[1] and not await snapshots.listed(bus):
                        await asyncio.sleep(0.5)  # replay replaces the one that an erasure took
                    spent[size, case].append(
                        await rig.command(bus, "erase", memory_id, "--agent", "a0")
                    )
    for case in cases:
        small = report.add(f"erasing one of 1,000, {case}, s", rig.p50(spent[1000, case]))
        report.add(f"one of 100,000, {case}, s", rig.p50(spent[100_000, case]), at_most=3 * small)


async def sharing() -> None:
    for count in (1, 2):
        reader = next(n for n in "bcdefgh" if Shard(1, 2).holds(n) != Shard(1, 2).holds("a0"))
        async with rig.server(memories=100_000) as bus, AsyncExitStack() as stack:
            shards = [f"{number + 1}/{count}" for number in range(count)]
            starting = (rig.running(bus, "recall", REVERIE_SHARD=shard) for shard in shards)
            await asyncio.gather(*map(stack.enter_async_context, starting))
            common = await stack.enter_async_context(reverie.connect(bus.url, agent="a0"))
            own = common.agent(reader)
            written = await own.remember_many([fields for fields, _ in corpus.memories(200)])
            await own.stats(after_seq=written.seq)
            await common.share([reader])
            calls = {"own": common.recall, "also": lambda q, own=own: own.recall(q, also=["a0"])}
            p50s = await rig.in_blocks(calls, corpus.queries(480))
        where = "on one shard" if count == 1 else "across shards"
        report.add(f"recall in 100,000 alone, {where}, p50 ms", p50s["own"])
        report.add(f"with also, {where} / alone", p50s["also"] / p50s["own"], at_most=1.3)


async def rollback() -> None:
    async with (
        rig.server(memories=100_000) as bus,
        rig.running(bus, "recall"),
        reverie.connect(bus.url, agent="a0", timeout=600) as memory,
    ):
        before = await memory.stats()
        await memory.forget(all=True)
        preview = await rig.seconds(memory.rollback(to_seq=before.seq, dry_run=True))
        spent = await rig.seconds(memory.rollback(to_seq=before.seq))
        assert (await memory.stats()).digest == before.digest
    report.add("preview of a rollback of 100,000, s", preview)
    report.add("rollback, memories/s", before.count / spent)


async def main(names: list[str]) -> None:
    for part in [globals()[name] for name in names] or [
        retention,
        erasure,
        sharing,
        rollback,
    ]:
        await part()


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1:]))
