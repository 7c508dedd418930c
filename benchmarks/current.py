"""Whether the present value comes first, beside LanceDB and mem0; and what a pack holds.

The timelines here were in the fit. `fit_latest` scores each with weights fitted without it.
"""

import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

import uvloop

import reverie
from benchmarks import corpus, datasets, peers, quality, restatements, rig

TARGETS = {
    "changed: first": 0.55,
    "changed: in the top three": 0.82,
    "changed: beats stale": 0.65,
    "stable: in the top three": 0.93,
    "past: in the top three": 0.85,
    "restated: first": 0.95,
    "update: beats stale": 0.75,
    "timeline packs with a right line": 0.92,
    "off-topic packs that are empty": 0.9,
}
ANSWERABLE = ("changed", "stable", "past")
figures: dict[tuple[str, str], list[float]] = defaultdict(list)


def score(system: str, question: datasets.Question, ids: list[str]) -> None:
    right, stale = (
        min((rank for rank, name in enumerate(ids) if name in wanted), default=99)
        for wanted in (question.right, question.stale)
    )
    if question.kind not in ("unknown", "applies"):
        figures[system, f"{question.kind}: first"].append(right == 0)
        figures[system, f"{question.kind}: in the top three"].append(right < 3)
    if question.stale:
        figures[system, f"{question.kind}: beats stale"].append(right < stale)


def ask_peers(conversation: datasets.Conversation) -> None:
    id_of = {memory["content"]: memory["memory_id"] for memory in conversation.memories}
    rows = [({"content": text, "ts": 0}, peers.embed(text)) for text in id_of]
    with tempfile.TemporaryDirectory(dir=corpus.CACHE) as folder:
        lance, mem0 = peers.Lance(Path(folder)), peers.Mem0(Path(folder))
        lance.load(rows)
        mem0.load(rows)
        for question in conversation.changes:
            score("LanceDB", question, [id_of[hit["text"]] for hit in lance.recall(question.query)])
            score("mem0", question, [id_of[hit["memory"]] for hit in mem0.recall(question.query)])


async def ask_reverie(memory: reverie.Client, conversation: datasets.Conversation) -> None:
    async def packed(query: str) -> set[str]:
        return {line.memory_id for line in (await memory.express(query)).memories}

    for question in conversation.changes:
        score("Reverie", question, [hit.memory_id for hit in await memory.recall(question.query)])
        if question.kind in ANSWERABLE:
            ids = await packed(question.query)
            figures["Reverie", "timeline packs with a right line"].append(
                bool(ids & question.right)
            )
            figures["Reverie", "lines in a timeline pack"].append(len(ids))
    name = conversation.dataset + ("" if conversation.fitted else ", unseen")
    for query, evidence in conversation.questions:
        share = len(evidence & await packed(query)) / len(evidence)
        figures["Reverie", f"{name}: evidence in a pack"].append(share)
    for query in restatements.OFF_TOPIC[1::2]:
        figures["Reverie", "off-topic packs that are empty"].append(not await packed(query))


async def main() -> None:
    report = rig.Report("current")
    changing = datasets.timelines() + restatements.stores(fitted=False)
    async with (
        rig.server() as bus,
        rig.running(bus, "recall", "express"),
        reverie.connect(bus.url) as client,
    ):
        for conversation in changing + datasets.conversations():
            if conversation.dataset == "beam" and conversation.fitted:
                conversation.changes = []
            await ask_reverie(await quality.load(client, conversation), conversation)
    for conversation in changing:
        ask_peers(conversation)
    for (system, name), values in sorted(figures.items(), key=lambda item: item[0][::-1]):
        target = TARGETS.get(name) if system == "Reverie" else None
        most = 8 if name.startswith("lines") else None
        report.add(f"{name}, {system} ({len(values)})", mean(values), at_least=target, at_most=most)


if __name__ == "__main__":
    uvloop.run(main())
