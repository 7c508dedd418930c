"""Evidence recall@10 through the real service, with default settings."""

from collections import defaultdict
from statistics import mean

import uvloop

import reverie
from benchmarks import datasets, rig

TARGETS = {"locomo": 0.865, "beam": 0.71, "beam, unseen": 0.71}


async def load(client: reverie.Client, conversation: datasets.Conversation) -> reverie.Client:
    memory = client.agent(f"{conversation.dataset}-{conversation.name}")
    memory.timeout = 600
    if not (await memory.stats()).count:
        await memory.stats(after_seq=(await memory.remember_many(conversation.memories)).seq)
    return memory


async def evidence_recall(
    memory: reverie.Client, conversation: datasets.Conversation, k: int = 10, **options
) -> list:
    shares = []
    for question, evidence in conversation.questions:
        hits = await memory.recall(question, k, **options)
        assert not any(hit.simulated or hit.dreamed for hit in hits)
        shares.append(
            len(evidence & {datasets.turn_of(hit.memory_id) for hit in hits}) / len(evidence)
        )
    return shares


async def main() -> None:
    report, shares = rig.Report("quality"), defaultdict(list)
    async with rig.server() as bus, rig.running(bus, "recall"), reverie.connect(bus.url) as client:
        for conversation in datasets.conversations():
            memory = await load(client, conversation)
            name = conversation.dataset + ("" if conversation.fitted else ", unseen")
            shares[name] += await evidence_recall(memory, conversation)
            if conversation.dataset == "locomo":
                cut = datasets.in_sentences(conversation)
                shares["sentences"] += await evidence_recall(await load(client, cut), cut)
    for name, target in (TARGETS | {"sentences": mean(shares["locomo"]) - 0.04}).items():
        report.add(f"{name}: evidence recall@10", mean(shares[name]), at_least=target)


if __name__ == "__main__":
    uvloop.run(main())
