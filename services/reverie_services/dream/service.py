"""Answers `dream`, and dreams for idle agents."""

import asyncio
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Literal, TypeVar

from reverie.client.client import Client
from reverie.protocol import events, times
from reverie.protocol.admin import ServiceStatus
from reverie.protocol.consolidation import MOST_SHOWN
from reverie.protocol.errors import described
from reverie.protocol.simulation import Dream, DreamReply
from reverie_engine.embedding.models import model_for
from reverie_engine.hrm import spacetime
from reverie_engine.log.bus import Bus
from reverie_engine.serving.idle_jobs import when_idle
from reverie_engine.serving.server import Server, run_together
from reverie_engine.serving.simulation_run import SimulationRun
from reverie_engine.simulation import scenes
from reverie_engine.simulation.seeds import NREM, REM
from reverie_services.dream.blending import blend
from reverie_services.dream.consolidating import Consultant, suggest
from reverie_services.dream.language_model import LanguageModel

YIELDS_CPU = True
T = TypeVar("T")

_REHEARSAL_GAIN = 0.1
_PATIENCE_SECONDS = 20.0  # of a dream that someone waits for
_CONSULTING = "consulting the language model"

_worker = ThreadPoolExecutor(1, "dream")


class Dreamer:
    """`patience` is how long a dream may take over new facts, and over a language model."""

    def __init__(self, bus: Bus, consultant: Consultant | None) -> None:
        self._bus, self._consultant = bus, consultant

    async def dream(self, agent: str, request: Dream) -> DreamReply:
        return await self._dream(Client(self._bus, agent), request, _PATIENCE_SECONDS)

    async def in_background(
        self, mode: Literal["nrem", "rem"], client: Client, run_id: str
    ) -> bool:
        """NREM comes round again while facts are left, or the model has failed."""
        reply = await self._dream(client, Dream(mode=mode, event_id=run_id), math.inf)
        return mode == "rem" or not reply.degraded

    async def _dream(self, client: Client, request: Dream, patience: float) -> DreamReply:
        run = await SimulationRun.begin(client, request, REM if request.mode == "rem" else NREM)
        mix, view = run.mix, run.gathered.view
        reply = DreamReply(run.run_id, request.mode, mix.seeds, [], [mix.step], view.seq, view)
        if request.persist and (kept := (await client.dreams(dream_id=run.run_id)).dreams):
            # A retry finds its dream in the journal, and reports that one.
            reply.scenes, reply.suggestions, reply.seq = (
                kept[0].scenes,
                kept[0].suggestions,
                kept[0].seq,
            )
        elif request.mode == "rem":
            await self._rem(run, reply, request.persist, patience)
        else:
            await _nrem(run, reply, request, patience)
        if self._consultant and request.mode == "nrem" and request.persist and _is_of_now(request):
            await self._wait_for(self._consultant.consult(client), reply, patience)
        return reply

    async def _rem(
        self, run: SimulationRun, reply: DreamReply, persist: bool, patience: float
    ) -> None:
        if not run.mix.rows:
            return
        blending = _worker.submit(lambda: blend(run, model_for(run.gathered.space)))
        blends, steps = await asyncio.wrap_future(blending)
        reply.trace += steps
        results = []
        for number, (record, sources) in enumerate(blends):
            scene = scenes.rendered(record, sources)
            reply.scenes.append(scene)
            if not persist or record.outcome != "kept":
                continue
            if self._consultant and not number:
                telling = asyncio.create_task(self._consultant.tell(run.client, scene))
                told = await self._wait_for(telling, reply, patience)
                telling.cancel()
                scene.content, record.told = told or scene.content, told is not None
            row = run.synthetic(str(number), scene.content, sources)
            row.dreamed, row.metadata = True, {"dream_id": run.run_id}
            record.memory_id = scene.memory_id = row.memory_id
            results.append(row)
        if persist:
            await _keep(run, reply, [record for record, _ in blends], results)

    async def _wait_for(
        self, work: asyncio.Task[T], reply: DreamReply, patience: float
    ) -> T | None:
        """The model's failure is reported, and the dream stands without it."""

        def report(done: asyncio.Task[T]) -> None:
            if not done.cancelled():
                with self._bus.problems.attempt(_CONSULTING):
                    done.result()

        work.add_done_callback(report)
        await asyncio.wait([work], timeout=None if patience == math.inf else patience)
        if not work.done():
            reply.degraded.append("the language model has not answered yet")
        elif error := work.exception():
            reply.degraded.append(described(error))
        else:
            return work.result()
        return None


def _is_of_now(request: Dream) -> bool:
    return (request.as_of, request.known_at, request.as_of_seq) == (None, None, None)


async def _nrem(run: SimulationRun, reply: DreamReply, request: Dream, patience: float) -> None:
    rehearsals = _rehearsals(run)
    reply.trace.append({"step": "STRENGTHEN", "gains": {o.memory_id: o.gain for o in rehearsals}})
    if _is_of_now(request):
        made, left = await suggest(
            run.client, run.run_id, persist=request.persist, seconds=patience
        )
        reply.suggestions = sorted(made[:MOST_SHOWN], key=lambda one: -one.confidence)
        reply.trace.append({"step": "CONSOLIDATE", "suggestions": len(made), "facts_left": left})
        if left:
            reply.degraded.append(f"{left:,} new facts are left for the next NREM dream")
    if request.persist and (run.mix.rows or reply.suggestions):
        await _keep(run, reply, [], rehearsals)


def _rehearsals(run: SimulationRun) -> list[events.StrengthenEvent]:
    """What has faded most gains most from being replayed."""
    rehearsals = []
    for row in run.mix.rows:
        age = run.mix.clock - times.from_datetime(row.occurred_at)
        recency = float(spacetime.recency(age, row.mass, row.arousal))
        rehearsals.append(events.StrengthenEvent(row.memory_id, _REHEARSAL_GAIN * (1 - recency)))
    return rehearsals


async def _keep(
    run: SimulationRun,
    reply: DreamReply,
    records: list[events.SceneRecord],
    results: Sequence[events.JournalEvent | events.RememberEvent],
) -> None:
    t_s = times.format_time(run.mix.clock)
    bracket = partial(events.DreamEvent, reply.dream_id, mode=reply.mode, seed=run.seed, clock=t_s)
    end = bracket("end", seeds=[seed.memory_id for seed in reply.seeds], scenes=records)
    reply.seq = (await run.record([bracket("start"), *results, end])).seq


async def run(bus: Bus) -> None:
    model = LanguageModel.configured()
    consultant = Consultant(model) if model else None
    dreamer = Dreamer(bus, consultant)

    async def status() -> ServiceStatus:
        return ServiceStatus("dream", True, None, dict(model.figures) if model else {})

    try:
        async with Server(bus, "dream") as server:
            await server.serve_methods(dreamer)
            await server.report(status)
            await run_together(
                when_idle(bus, "nrem", partial(dreamer.in_background, "nrem")),
                when_idle(bus, "rem", partial(dreamer.in_background, "rem")),
            )
    finally:
        if consultant:
            await consultant.close()
