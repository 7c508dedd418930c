"""Recall and import through NATS, beside the peers. Name parts as arguments to run only those."""

import asyncio
import itertools
import os
import random
import sys
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

import msgspec
import numpy as np
import uvloop

import reverie
from benchmarks import corpus, peers, rig
from reverie.protocol import times
from reverie.protocol.reads import Recall
from reverie.protocol.vectors import DEFAULT_SPACE
from reverie_engine.embedding.embedder import Embedder
from reverie_engine.embedding.models import load_model
from reverie_engine.embedding.sources import ModelSettings
from reverie_engine.embedding.vectors import unit
from reverie_engine.reading.recall import PreparedRecall
from reverie_engine.reading.views import view_of
from reverie_engine.storage.projection import Projection

SIZE, CLIENTS = 100_000, 16
HYBRID = "LanceDB hybrid"
QUERIES = corpus.queries(305)
report = rig.Report("speed")


def some_moment(query: str) -> int:
    return corpus.START + int(corpus.SPAN * random.Random(query).uniform(0.3, 1))


def in_process(recall: Callable[[str], object]) -> Callable[[str], Awaitable]:
    async def call(query: str) -> None:
        recall(query)

    return call


def write_rows(path: Path, rows: peers.Rows, *, vectors: bool) -> Path:
    with path.open("wb") as file:
        for fields, vector in rows:
            given = {"embedding_model": DEFAULT_SPACE.model}
            given["embedding"] = vector.astype(float).round(6).tolist()
            file.write(msgspec.json.encode(fields | given if vectors else fields) + b"\n")
    return path


async def import_rate(path: Path, count: int, fsync: bool = True) -> float:
    async with rig.server(fsync=fsync) as bus, rig.running(bus, "recall"):
        return count / await rig.command(bus, "import", path, "--agent", "a")


async def against_peers(folder: Path) -> None:
    rows = list(corpus.memories(SIZE))
    lance, chroma = peers.Lance(folder), peers.Chroma(folder)
    rates = [
        report.add(
            f"import with vectors, {name}, /s", SIZE / peers.timed(lambda p=peer: p.load(rows))
        )
        for name, peer in (("LanceDB", lance), ("Chroma", chroma))
    ]
    path = write_rows(folder / "vectors.jsonl", rows, vectors=True)
    report.add("import with vectors, Reverie, /s", await import_rate(path, SIZE), at_least=rates[0])
    unsynced = await import_rate(path, SIZE, fsync=False)
    report.add("the same without fsync, /s", unsynced, at_least=2 * rates[0])
    past = in_process(lambda query: chroma.recall(query, some_moment(query)))
    report.add(
        "recall p50 in the past, Chroma, ms", rig.p50(await rig.latencies(past, QUERIES[:35]))
    )
    await recall_at_100k(folder, {HYBRID: lance.recall, "Chroma vectors only": chroma.recall})
    await many_clients(lance)


async def many_clients(lance: peers.Lance) -> None:
    """The two take turns, so that a slow minute is slow for both."""
    ours, theirs = [], []
    async with (
        rig.server(memories=SIZE) as bus,
        rig.running(bus, "recall"),
        AsyncExitStack() as stack,
    ):
        connecting = (reverie.connect(bus.url, agent="a0") for _ in range(CLIENTS))
        clients = [await stack.enter_async_context(one) for one in connecting]
        pool = stack.enter_context(ThreadPoolExecutor(2))

        async def ask(client: reverie.Client, queries: Iterator[str]) -> None:
            for query in queries:
                await client.recall(query)

        for _ in range(7):
            queries = iter(QUERIES)
            ours.append(await rig.seconds(asyncio.gather(*(ask(one, queries) for one in clients))))
            theirs.append(peers.timed(lambda: list(pool.map(lance.recall, QUERIES))))
    peer = report.add("recalls/s, LanceDB on two threads", len(QUERIES) / rig.p50(theirs))
    report.add(
        "recalls/s, 16 clients of Reverie", len(QUERIES) / rig.p50(ours), at_least=2.5 * peer
    )


async def recall_at_100k(_: Path, beside: dict[str, Callable] | None = None) -> None:
    views = {
        "as_of": lambda query: {"as_of": some_moment(query)},
        "source": lambda query: {"source": "ada"},
        "where": lambda query: {"where": {"n": {"$gte": len(query) * 5}}},
    }
    async with (
        rig.server(memories=SIZE) as bus,
        rig.running(bus, "recall"),
        reverie.connect(bus.url, agent="a0") as memory,
    ):
        calls = {name: in_process(recall) for name, recall in (beside or {}).items()}
        calls["Reverie"] = memory.recall
        calls["model"], calls["request"] = in_process(peers.embed), lambda _: memory.identity()
        for name, view in views.items():
            calls[name] = lambda query, view=view: memory.recall(query, **view(query))
        p50s = await rig.in_blocks(calls, QUERIES * 2)
    for name in beside or ():
        report.add(f"recall p50, {name}, ms", p50s[name])
    report.add("a query's embedding alone, ms", p50s["model"])
    report.add("a request that searches nothing, ms", p50s["request"])
    report.add("recall p50, Reverie, ms", p50s["Reverie"], at_most=beside and p50s[HYBRID] / 3)
    for name in views:
        report.add(
            f"recall p50 with {name}, Reverie, ms", p50s[name], at_most=1.2 * p50s["Reverie"]
        )


async def recall_at_a_million(folder: Path) -> None:
    if "recall p50, Reverie, ms" not in report.figures:
        await recall_at_100k(folder)
    async with (
        rig.server(memories=10 * SIZE) as bus,
        rig.running(bus, "recall", "imagination") as pids,
        reverie.connect(bus.url, agent="a0") as memory,
    ):
        p50 = rig.p50(await rig.latencies(memory.recall, QUERIES))
        limit = 4 * report.figures["recall p50, Reverie, ms"]
        report.add("recall p50 at 1,000,000, ms", p50, at_most=limit)
        report.add("service at 1,000,000, peak GB", rig.peak_gigabytes(pids["recall"]), at_most=1.5)
        report.add("its first imagine, s", await rig.seconds(memory.imagine()), at_most=1)
        await memory.constellation()
        peak = rig.peak_gigabytes(pids["recall"])
        report.add("its peak GB after that and a constellation", peak, at_most=1.5)


async def shortlist(_: Path) -> None:
    """Against float32 vectors that were never quantised."""
    size = int(os.environ.get("SHORTLIST_SIZE", SIZE))
    floats = np.array([vector for _, vector in corpus.memories(size)])
    async with rig.server(memories=size) as bus:
        projection = Projection(bus, DEFAULT_SPACE)
        await projection.load()
    kept, same = [], []
    for query in QUERIES[:200]:
        request, vector = Recall(query), load_model(ModelSettings()).embed_query(query)
        tops = []
        for exact in (True, False):
            prepared = PreparedRecall(view_of(projection.hrm("a0"), request, times.now()), request)
            prepared.search.scan.size *= (
                not exact
            )  # as if the store were small, so every row is scored
            tops.append({hit.seq for hit in prepared.finish(vector, 1 << 20)})
        nearest = np.argpartition(floats @ unit(vector.pooled), -10)[-10:]
        kept.append(np.isin(nearest, prepared.search.scan.candidates()).mean())
        same.append(len(tops[0] & tops[1]) / 10)
    report.add(f"{size:,}: float top 10 among the candidates", np.mean(kept), at_least=0.99)
    report.add(f"{size:,}: results equal to a full scan's", np.mean(same), at_least=0.99)


async def text_import(folder: Path) -> None:
    rows = list(corpus.memories(10_000, seed=1))
    mem0 = peers.Mem0(folder)
    peer = report.add("import of text, mem0, /s", 600 / peers.timed(lambda: mem0.load(rows[:600])))
    with closing(Embedder(load_model(ModelSettings()))) as embedder:
        texts = [fields["content"] for fields, _ in rows[:4000]]
        alone = 4000 / await rig.seconds(embedder.texts(texts, print))
    report.add("the embedder alone, /s", alone)
    ours = await import_rate(write_rows(folder / "text.jsonl", rows, vectors=False), len(rows))
    report.add("import of text, Reverie, /s", ours, at_least=4 * peer)
    report.add("import of text / the embedder alone", ours / alone, at_least=0.8)


async def many_agents(_: Path) -> None:
    p50s = []
    for agents in (1, 10_000):
        async with (
            rig.server(agents, 20) as bus,
            rig.running(bus, "recall") as pids,
            reverie.connect(bus.url) as client,
        ):
            names = (f"a{number * 31 % agents}" for number in itertools.count())
            ms = await rig.latencies(
                lambda q, n=names: client.agent(next(n)).recall(q), QUERIES * 2
            )
            p50s.append(report.add(f"recall p50, {agents:,} agents of 20, ms", rig.p50(ms)))
            peak = rig.peak_gigabytes(pids["recall"])
    report.add("10,000 agents / one agent", p50s[1] / p50s[0], at_most=1.2)
    report.add("service with 10,000 agents, peak GB", peak, at_most=1)


async def fairness(folder: Path) -> None:
    notes = (fields["content"] for fields, _ in corpus.memories(SIZE, seed=2))
    async with (
        rig.server() as bus,
        rig.running(bus, "recall"),
        reverie.connect(bus.url, agent="small") as memory,
    ):

        async def remember_then_recall(query: str) -> None:
            await memory.recall(query, after_seq=(await memory.remember(next(notes))).seq)

        async def p99(going_on=lambda: True) -> float:
            ms = []
            for query in itertools.takewhile(lambda _: going_on(), QUERIES * 2):
                ms += await rig.latencies(remember_then_recall, [query], warm_up=0)
                await asyncio.sleep(0.01)
            assert len(ms) > 200, "too few calls for a p99"
            return rig.p99(ms[5:])

        idle = report.add("remember then recall p99, idle, ms", await p99())
        for vectors, kind in ((False, "text"), (True, "vectors")):
            path = write_rows(folder / "bulk.jsonl", list(corpus.memories(SIZE)), vectors=vectors)
            importing = await asyncio.create_subprocess_exec(
                *rig.REVERIE, "import", path, "--agent", kind, "--nats-url", bus.url
            )
            await asyncio.sleep(1)
            busy = await p99(lambda process=importing: process.returncode is None)
            with suppress(ProcessLookupError):
                importing.kill()
            await importing.wait()
            await memory.agent(kind).stats(after_seq=(await memory.agent(kind).stats()).seq)
            report.add(f"the same during an import of {kind} / idle", busy / idle, at_most=5)


DEFAULT = [
    against_peers,
    recall_at_a_million,
    shortlist,
    text_import,
    many_agents,
    fairness,
]


async def main(names: list[str]) -> None:
    with tempfile.TemporaryDirectory(dir=corpus.CACHE) as folder:
        for part in [globals()[name] for name in names] or DEFAULT:
            await part(Path(folder))


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1:]))
