"""What sleep gives with no language model: rules, preferences in packs, scenes and threads.

The probes were fitted on invented stories alone. `fit_rivals` scores the suggestions.
"""

import random
import sys
import time
from collections import defaultdict
from itertools import pairwise
from statistics import mean

import uvloop

import reverie
from benchmarks import datasets, quality, restatements, rig, stories

SERVICES = ("recall", "express", "worlds", "wander", "dream", "imagination")
report = rig.Report("sleep")


async def rules(client: reverie.Client, stores: list[datasets.Conversation], name: str) -> None:
    cited, counts, pairs = [], [], []
    for store in stores:
        found = (await (await quality.load(client, store)).rules()).rules
        counts.append(len(found))
        cited += [any(habit & {*rule.evidence} for rule in found) for habit in store.habits]
        gathered = [{*rule.evidence} for rule in found if len(rule.evidence) > 1]
        pairs += [any(evidence <= habit for habit in store.habits) for evidence in gathered]
    report.add(f"{name}: habits that a candidate cites", mean(cited), at_least=0.7)
    report.add(f"{name}: most candidates", max(counts), at_most=15)
    report.add(f"{name}: of {len(pairs)} that gather several, those of one habit", mean(pairs))


async def packs(client: reverie.Client, stores: list[datasets.Conversation], name: str) -> None:
    figures = defaultdict(list)
    for store in stores:
        memory = await quality.load(client, store)
        for question in (one for one in store.changes if one.kind in ("applies", "preference")):
            pack = await memory.express(question.query)
            lines = pack.text.splitlines()[: 8 if question.kind == "preference" else None]
            found = any(f'id "{id}"' in line for id in question.right for line in lines)
            figures["packs with the preference"].append(found)
            figures["memories in a pack"].append(len(pack.memories))
        for query in restatements.OFF_TOPIC[1::2]:
            figures["off-topic packs that are empty"].append(not (await memory.express(query)).text)
    for figure, values in figures.items():
        report.add(f"{name}: {figure}", mean(values))


async def quality_figures() -> None:
    invented = [story for story in stories.load() if story.changes]
    async with rig.server() as bus, rig.running(bus, *SERVICES), reverie.connect(bus.url) as client:
        for name, stores in (
            ("stories, in the fit", invented),
            ("timelines", datasets.timelines()),
        ):
            await rules(client, stores, name)
            await packs(client, stores, name)
        await packs(client, datasets.preferences(), "PrefEval")


async def samples() -> None:
    """Prints outputs of each kind, drawn at random, for a reader to judge."""
    made, rng = defaultdict(set), random.Random(int(time.time()) if "anew" in sys.argv else 0)
    chats = [one for one in datasets.conversations() if one.dataset == "locomo"][:2]
    async with rig.server() as bus, rig.running(bus, *SERVICES), reverie.connect(bus.url) as client:
        for store in datasets.timelines() + chats:
            memory = await quality.load(client, store)
            for one in (await memory.dream(mode="nrem")).suggestions:
                made["suggestions"].add(f"{one.content} => {one.by_content}")
            made["rules"] |= {rule.statement for rule in (await memory.rules()).rules}
            made["profiles"].add((await memory.express(max_tokens=500)).text)
            for seed in (rng.randrange(10**6) for _ in range(8)):
                prompt = rng.choice(store.memories)["content"] if seed % 2 else None
                dream = await memory.dream(prompt, seed=seed)
                made["scenes"] |= {scene.content for scene in dream.scenes if scene.memory_id}
                for one in (await memory.wander(prompt, seed=seed)).associations:
                    texts = (f"“{memory.content}”" for memory in one.memories)
                    made["threads"].add(f"{one.why} {' / '.join(texts)}")
                made["scenarios"].add(
                    (await memory.imagine("sampled", seed=seed)).scenario or "None"
                )
    for kind, texts in made.items():
        size = min(len(texts), 20 if kind in ("scenes", "threads") else 10)
        print(f"\n# {kind}, of {len(texts)}", *rng.sample(sorted(texts), size), sep="\n")


async def revisions() -> None:
    async with rig.server() as bus, reverie.connect(bus.url, agent="a") as memory:
        async with rig.running(bus, "recall"):
            for number in range(20):
                texts = (f"Ada always orders crate {number}-{n}" for n in range(1000))
                events = [{"memory_id": "m", "content": text} for text in texts]
                await memory.stats(after_seq=(await memory.append(events)).seq)
        marks = await rig.worlds_progress(bus, [1, 5000, 10_000, 15_000, 20_000])
    for number, (start, end) in enumerate(pairwise(marks), 1):
        report.add(f"Worlds: part {number} of 20,000 revisions, events/s", rig.rate(start, end))


async def main(names: list[str]) -> None:
    for part in [globals()[name] for name in names if name != "anew"] or [
        quality_figures,
        revisions,
    ]:
        await part()


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1:]))
