"""Answers `dream`, and dreams for idle agents."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Literal

from reverie.client.client import Client
from reverie.protocol import events, times
from reverie.protocol.simulation import Dream, DreamReply, Step
from reverie.protocol.verbs import Verbs
from reverie_engine.embedding.models import model_for
from reverie_engine.hrm import spacetime
from reverie_engine.log.bus import Bus
from reverie_engine.serving.idle_jobs import when_idle
from reverie_engine.serving.server import Server, run_together
from reverie_engine.serving.simulation_run import SimulationRun
from reverie_engine.simulation import scenes
from reverie_engine.simulation.seeds import NREM, REM
from reverie_services.dream.blending import Blend, blend

YIELDS_CPU = True
_REHEARSAL_GAIN = 0.1

_worker = ThreadPoolExecutor(1, "dream")


async def dream(client: Client, request: Dream) -> DreamReply:
    run = await SimulationRun.begin(client, request, REM if request.mode == "rem" else NREM)
    mix, view = run.mix, run.gathered.view
    blends: list[Blend] = []
    results: list[events.JournalEvent | events.RememberEvent] = []
    steps: list[Step] = []
    if request.mode == "nrem":
        rehearsals = _rehearsals(run)
        results += rehearsals
        steps = [{"step": "STRENGTHEN", "gains": {one.memory_id: one.gain for one in rehearsals}}]
    elif mix.rows:
        blends, steps = await asyncio.wrap_future(
            _worker.submit(lambda: blend(run, model_for(run.gathered.space)))
        )
    for number, (record, sources) in enumerate(blends):
        if request.persist and record.outcome == "kept":
            row = run.synthetic(str(number), scenes.rendered(record, sources).content, sources)
            row.dreamed, row.metadata = True, {"dream_id": run.run_id}
            record.memory_id = row.memory_id
            results.append(row)
    shown = [scenes.rendered(*one) for one in blends]
    reply = DreamReply(
        run.run_id, request.mode, mix.seeds, shown, [mix.step, *steps], view.seq, view
    )
    if request.persist and mix.rows:
        await _keep(run, reply, [record for record, _ in blends], results)
    return reply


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
    results: list[events.JournalEvent | events.RememberEvent],
) -> None:
    """A retry finds its dream in the journal, and reports that one."""
    if kept := (await run.client.dreams(dream_id=reply.dream_id)).dreams:
        reply.scenes, reply.seq = kept[0].scenes, kept[0].seq
        return
    t_s = times.format_time(run.mix.clock)
    bracket = partial(events.DreamEvent, reply.dream_id, mode=reply.mode, seed=run.seed, clock=t_s)
    end = bracket("end", seeds=[seed.memory_id for seed in reply.seeds], scenes=records)
    reply.seq = (await run.record([bracket("start"), *results, end])).seq


async def run(bus: Bus) -> None:
    async def in_background(mode: Literal["nrem", "rem"], client: Client, run_id: str) -> bool:
        await dream(client, Dream(mode=mode, event_id=run_id))
        return True

    async with Server(bus, "dream") as server:
        await server.serve(Verbs.dream, lambda agent, request: dream(Client(bus, agent), request))
        await server.report()
        await run_together(
            when_idle(bus, "nrem", partial(in_background, "nrem")),
            when_idle(bus, "rem", partial(in_background, "rem")),
        )
