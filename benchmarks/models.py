"""What the cross-encoder and the multilingual model give and cost. Run `make models` first."""

import sys
import time
from collections import defaultdict
from itertools import product
from statistics import mean

import uvloop

import reverie
from benchmarks import corpus, datasets, quality, restatements, rig, sleep

# Model-written. Each question is for the memory at its place, in another language.
NOTES = [
    "Mi hermana trabaja de enfermera en Sevilla.",
    "Ich bin gegen Erdnüsse allergisch.",
    "The dog is afraid of fireworks.",
    "Je joue du violon depuis dix ans.",
    "La caldera se revisa cada otoño.",
    "Mein Fahrrad wurde am Bahnhof gestohlen.",
    "We pay the rent on the first of each month.",
    "Nous partons à la montagne en février.",
]
QUESTIONS = [
    "Was macht meine Schwester beruflich?",
    "What must I not eat?",
    "¿Qué asusta al perro?",
    "Which instrument do I play?",
    "Wann wird die Heizung gewartet?",
    "¿Qué pasó con mi bicicleta?",
    "Quand payons-nous le loyer ?",
    "Where are we going on holiday in winter?",
]
report = rig.Report("models")


async def present_value_first(client: reverie.Client, **options) -> dict[str, list[bool]]:
    firsts = defaultdict(list)
    for store in datasets.timelines() + restatements.stores(fitted=False):
        memory = await quality.load(client, store)
        for question in (
            one for one in store.changes if one.kind in ("changed", "restated", "stable")
        ):
            top = (await memory.recall(question.query, **options))[0].memory_id
            firsts[f"{question.kind}: first"].append(top in question.right)
            firsts["a stale value is first"] += [top in question.stale] * bool(question.stale)
    return firsts


async def rerank() -> None:
    async with (
        rig.server() as bus,
        rig.running(bus, "recall", REVERIE_RERANKER=corpus.RERANKER),
        reverie.connect(bus.url) as client,
    ):
        figures = defaultdict(list)
        for chat in (
            one for one in datasets.conversations() if one.dataset == "locomo" or not one.fitted
        ):
            memory = await quality.load(client, chat)
            for on, (question, evidence) in product((False, True), chat.questions):
                name, started = f"{chat.dataset}{', reranked' * on}", time.perf_counter()
                ids = [hit.memory_id for hit in await memory.recall(question, rerank=on)]
                figures[f"{name}: ms"].append(1000 * (time.perf_counter() - started))
                figures[f"{name}: evidence first"].append(ids[0] in evidence)
                figures[f"{name}: recall@10"].append(len(evidence & {*ids}) / len(evidence))
        for on in (False, True):
            firsts = await present_value_first(client, rerank=on)
            figures |= {f"{name}{', reranked' * on}": own for name, own in firsts.items()}
    for name, values in figures.items():
        report.add(name, mean(values))


async def languages() -> None:
    for name, model in (("default", ""), ("multilingual", corpus.MULTILINGUAL)):
        async with (
            rig.server() as bus,
            rig.running(bus, "recall", "worlds", REVERIE_MODEL=model) as pids,
            reverie.connect(bus.url, agent="a") as memory,
        ):
            written = await memory.remember_many([{"content": note} for note in NOTES])
            await memory.stats(after_seq=written.seq)
            tops = [(await memory.recall(question))[0].content for question in QUESTIONS]
            report.add(f"{name}: first, across languages", mean(map(str.__eq__, tops, NOTES)))
            shares, spent, count = [], 0, 0
            for chat in (one for one in datasets.conversations() if one.dataset == "locomo"):
                spent += await rig.seconds(quality.load(memory, chat))
                own, count = await quality.load(memory, chat), count + len(chat.memories)
                shares += await quality.evidence_recall(own, chat)
            report.add(f"{name}: LoCoMo recall@10", mean(shares))
            report.add(f"{name}: turns embedded a second", count / spent)
            report.add(
                f"{name}: recall p50, ms",
                rig.p50(await rig.latencies(own.recall, corpus.queries(200))),
            )
            report.add(f"{name}: recall's peak GB", rig.peak_gigabytes(pids["recall"]))
            for figure, values in (await present_value_first(memory)).items():
                report.add(f"{name}: {figure}", mean(values))
            await sleep.rules(memory, datasets.timelines(), name)


async def main(names: list[str]) -> None:
    for part in [globals()[name] for name in names] or [rerank, languages]:
        await part()


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1:]))
