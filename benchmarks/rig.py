"""Real processes to measure, stores to measure them on, and the table of results."""

import asyncio
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec
from tests.support.servers import REVERIE, LocalNats, wait_until_ready

from benchmarks import corpus
from reverie.protocol import subjects
from reverie.protocol.ids import derived_id
from reverie.protocol.vectors import DEFAULT_SPACE
from reverie_engine.embedding.vectors import quantise
from reverie_engine.hrm.fold import fold
from reverie_engine.hrm.tables import Hrm
from reverie_engine.log import streams
from reverie_engine.log.bus import Bus, open_bus
from reverie_engine.messages import Message
from reverie_engine.serving.status import service_status
from reverie_services.recall.announcing import announcements

RESULTS = corpus.CACHE / "results"


class Report:
    """Figures beside their targets. It is printed as it grows, and saved for the plot."""

    def __init__(self, name: str) -> None:
        RESULTS.mkdir(exist_ok=True)
        self._path = RESULTS / f"{name}.json"
        self.figures: dict[str, float] = {}

    def add(self, name: str, value: float, *, at_most=None, at_least=None) -> float:
        verdict = ""
        if at_most is not None:
            verdict = f"target <= {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
        if at_least is not None:
            verdict = f"target >= {at_least:.4g}: {'met' if value >= at_least else 'MISSED'}"
        print(f"{name:68} {value:12,.3f}  {verdict}", flush=True)
        self.figures[name] = value
        saved = json.loads(self._path.read_text()) if self._path.exists() else {}
        self._path.write_text(json.dumps(saved | self.figures, indent=1))
        return value


@asynccontextmanager
async def server(agents: int = 1, memories: int = 0, fsync: bool = True) -> AsyncIterator[Bus]:
    """A server whose agents a0, a1... have that many memories each, already embedded."""
    seeded = corpus.CACHE / f"store-{agents}x{memories}"
    if memories and not seeded.exists():
        async with server(fsync=False) as bus:
            await _seed(bus, agents, memories)
            bus.server.process.terminate()
            bus.server.process.wait()
            shutil.move(bus.server.store, seeded)
    with tempfile.TemporaryDirectory(dir=corpus.CACHE) as folder:
        nats = LocalNats(Path(folder), jetstream="sync_interval: always" * fsync)
        if memories:
            shutil.copytree(seeded, nats.store)
            os.sync()  # or the first fsync would pay for the copy
        with nats:
            async with open_bus(nats.url) as bus:
                bus.server, bus.url = nats, nats.url
                await streams.declare_streams(bus)
                yield bus


async def _seed(bus: Bus, agents: int, each: int) -> None:
    """Stores what recall would have stored, had it embedded each text."""
    hrms = [Hrm(f"a{number}", DEFAULT_SPACE) for number in range(agents)]
    log, announced = [], []
    for seq, (fields, vector) in enumerate(corpus.memories(agents * each), 1):
        hrm = hrms[seq % agents]
        data = msgspec.json.encode(fields | {"event_id": derived_id(str(seq))})
        fold(hrm, "remember", Message(seq, time.time_ns(), "", data))
        log.append((subjects.memory_event(hrm.agent, "remember"), data))
        announced += announcements(hrm, len(hrm.rows) - 1, [quantise(vector)])
        if len(log) == 4096 or seq == agents * each:
            await bus.store(log)
            await bus.store(announced)
            log, announced = [], []


@asynccontextmanager
async def running(bus: Bus, *names: str, **environment: str) -> AsyncIterator[dict[str, int]]:
    """Each service as its own process. Gives their process ids."""
    quiet = {"REVERIE_SNAPSHOT_INTERVAL": "0", "REVERIE_BACKGROUND": "off"}
    env = os.environ | {
        "REVERIE_NATS_URL": bus.url,
        "REVERIE_DATA_DIR": str(bus.server.store.parent),
    }
    processes = {
        name: await asyncio.create_subprocess_exec(
            *REVERIE, "serve", name, env=env | quiet | environment, stderr=subprocess.DEVNULL
        )
        for name in names
    }
    try:
        await wait_until_ready(bus.url, *names)
        yield {name: process.pid for name, process in processes.items()}
    finally:
        for process in processes.values():
            process.terminate()
            await process.wait()


async def command(bus: Bus, *arguments: object) -> float:
    """The seconds that a whole `reverie` process took."""
    started = time.perf_counter()
    process = await asyncio.create_subprocess_exec(
        *REVERIE,
        *map(str, arguments),
        "--nats-url",
        bus.url,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    _, notes = await process.communicate()
    assert process.returncode == 0, (arguments, notes)
    return time.perf_counter() - started


async def seconds(work: Awaitable) -> float:
    started = time.perf_counter()
    await work
    return time.perf_counter() - started


async def interleaved(calls: dict[str, Callable[..., Awaitable]], inputs: list) -> dict[str, float]:
    """The p50 of each call. They take turns, so that a slow minute is slow for all of them."""
    spent = {name: [] for name in calls}
    for one in inputs:
        for name, call in calls.items():
            spent[name].append(1000 * await seconds(call(one)))
    return {name: p50(own[5:]) for name, own in spent.items()}


async def in_blocks(calls: dict[str, Callable[..., Awaitable]], inputs: list) -> dict[str, float]:
    """As `interleaved`, in turns of 60 calls, so that each system has warm caches."""
    spent = {name: [] for name in calls}
    for start in range(0, len(inputs), 60):
        for name, call in calls.items():
            spent[name] += await latencies(call, inputs[start : start + 60])
    return {name: p50(own) for name, own in spent.items()}


async def latencies(call: Callable[..., Awaitable], inputs: Iterable, warm_up: int = 5) -> list:
    """Milliseconds for each input in turn, after the first few."""
    return [1000 * await seconds(call(one)) for one in inputs][warm_up:]


def p50(values: list[float]) -> float:
    return statistics.median(values)


def p99(values: list[float]) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[98]


def peak_gigabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9


async def worlds_progress(bus: Bus, counts: list[int]) -> list[tuple[int, float]]:
    """Starts Worlds, and gives its number of events and the time as it passes each count."""
    marks = []
    async with running(bus, "worlds"):
        while len(marks) < len(counts):
            count = (await service_status(bus, "worlds")).figures.get("events", 0)
            if count >= counts[len(marks)]:
                marks.append((count, time.perf_counter()))
            await asyncio.sleep(0.1)
    return marks


def rate(start: tuple[int, float], end: tuple[int, float]) -> float:
    return (end[0] - start[0]) / (end[1] - start[1])
