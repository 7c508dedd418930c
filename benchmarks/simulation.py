"""Wander, dream, express, imagination and Worlds: what they cost, and that they do no harm."""

import asyncio
import itertools
import random
import sys
from statistics import mean

import uvloop

import reverie
from benchmarks import corpus, datasets, quality, rig
from reverie_engine.serving.status import service_status

ROUNDS = 50
report = rig.Report("simulation")


async def harm() -> None:
    names = ("recall", "wander", "dream", "express", "imagination", "worlds")
    recalls, kept, scenes, imagined = {}, [], [], []
    async with rig.server() as bus, rig.running(bus, *names), reverie.connect(bus.url) as client:
        for conversation in datasets.conversations():
            memory = await quality.load(client, conversation)
            before, after = recalls.setdefault(conversation.dataset, ([], []))
            before += await quality.evidence_recall(memory, conversation)
            for question, _ in itertools.islice(itertools.cycle(conversation.questions), ROUNDS):
                prompt = question if len(question) % 2 else None
                await memory.wander(prompt, persist=True)
                await memory.dream(prompt, mode="nrem")
                dream = await memory.dream(prompt)
                pack = await memory.express(question, include_synthetic=True, allow_future=True)
                assert not any(row.simulated or row.dreamed for row in pack.memories)
                if conversation.dataset == "locomo":
                    own = [scene.content for scene in dream.scenes if scene.memory_id]
                    kept.append(bool(own))
                    scenes += own
            await memory.stats(after_seq=dream.seq)
            after += await quality.evidence_recall(memory, conversation)
            if conversation.dataset == "locomo":
                imagined.append((await memory.imagine()).scenario is not None)
                for rule in (await memory.rules()).rules:
                    print(f"  {rule.status} in {conversation.name}: {rule.statement}")
    print(*(f"  {scene}" for scene in random.Random(0).sample(scenes, 20)), sep="\n")
    for name, (before, after) in recalls.items():
        report.add(f"{name}: recall@10 before", mean(before), at_least=quality.TARGETS[name])
        report.add(f"{name}: fall after {ROUNDS} rounds", mean(before) - mean(after), at_most=0.005)
    report.add("locomo: REM dreams that keep a scene", mean(kept), at_least=0.8)
    report.add("locomo: conversations that yield a scenario", mean(imagined), at_least=1)


async def cost() -> None:
    async with (
        rig.server(memories=100_000) as bus,
        rig.running(bus, "recall", "wander", "dream", "express", "worlds"),
        reverie.connect(bus.url, agent="a0") as memory,
    ):
        while (await service_status(bus, "worlds")).figures.get("events", 0) < 100_000:
            await asyncio.sleep(1)
        limits = {"express": 1.5, "wander": 3, "dream": 20}
        calls = {name: getattr(memory, name) for name in ("recall", *limits)}
        p50s = await rig.in_blocks(calls, corpus.queries(180))
        for name, limit in limits.items():
            report.add(f"{name} p50, ms", p50s[name])
            report.add(f"{name} / recall", p50s[name] / p50s["recall"], at_most=limit)

        async def dream_until(done: asyncio.Event) -> None:
            while not done.is_set():
                await memory.dream()

        idle, busy = [], []
        for turn in range(8):  # in turns, so that a slow minute is slow for both
            queries, done = corpus.queries(205, seed=turn), asyncio.Event()
            idle += await rig.latencies(memory.recall, queries)
            dreaming = asyncio.create_task(dream_until(done))
            busy += await rig.latencies(memory.recall, queries)
            done.set()
            await dreaming
        report.add("recall p99 while dreams run / idle", rig.p99(busy) / rig.p99(idle), at_most=2)


async def worlds() -> None:
    """The time that it takes from 5,000 to 15,000 events, and from 90,000 to 100,000."""
    async with rig.server(memories=100_000) as bus:
        marks = await rig.worlds_progress(bus, [5000, 15_000, 90_000, 100_000])
    small = report.add("Worlds at a pool of 10,000, events/s", rig.rate(*marks[:2]), at_least=2000)
    report.add("Worlds at a pool of 100,000, events/s", rig.rate(*marks[2:]), at_least=small / 2)


async def main(names: list[str]) -> None:
    for part in [globals()[name] for name in names] or [harm, cost, worlds]:
        await part()


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1:]))
