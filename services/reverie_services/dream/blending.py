"""REM: scenes made of real sentences, from memories that a rollout brings together.

Each attempt drifts from a blend of two seeds. The seed that is nearest to where it ends, and has a
thread to another memory, gives a scene. Triage keeps at most two. No synthetic row is ever quoted.
"""

import numpy as np

from reverie.protocol import events
from reverie.protocol.simulation import ShortRow, Step
from reverie_engine.embedding.models import Model
from reverie_engine.embedding.vectors import dequantise, unit
from reverie_engine.hrm.columns import Array
from reverie_engine.serving.simulation_run import SimulationRun
from reverie_engine.simulation import scenes
from reverie_engine.simulation.threads import Thread, Threads
from reverie_services.dream import landscape
from reverie_services.dream.landscape import Landscape

ATTEMPTS = 5
MOST_KEPT = 2

Blend = tuple[events.SceneRecord, list[ShortRow]]


def blend(run: SimulationRun, model: Model) -> tuple[list[Blend], list[Step]]:
    """Each scene with the facts that it quotes, the kept ones first; and the trace of the work."""
    rng, soul = run.rng, run.gathered.soul
    seeds = [row for row in run.mix.rows if row.vector]
    if len(seeds) < 2:
        return [], []
    for loose in (False, True):
        threads_from = Threads(run.rows, run.gathered, loose=loose).from_row
        threads = [threads_from(row) for row in seeds]
        if any(threads):
            break
    ground = Landscape(
        _vectors(run.rows), dequantise(soul) if soul else None, rng, run.gathered.unrelated
    )
    points = ground.project(_vectors(seeds))
    parents = np.array([rng.choice(len(seeds), 2, replace=False) for _ in range(ATTEMPTS)])
    share = rng.uniform(0.35, 0.65, (ATTEMPTS, 1))
    starts = share * points[parents[:, 0]] + (1 - share) * points[parents[:, 1]]
    ends = ground.drift(starts)
    # Ranked by the distance to where the rollout ended; each use pushes a memory back.
    uses, blends = np.zeros(len(seeds)), list[Blend]()
    for end in ends:
        order = np.lexsort((np.linalg.norm(points - end, axis=1), uses))
        for index in order.tolist():
            taken = [sources for _, sources in blends]
            fresh = (one for one in threads[index] if [one.earlier, one.later] not in taken)
            if thread := next(fresh, None):
                uses[index] += 1
                blends.append(
                    (_triaged(thread, ground, model, rng), [thread.earlier, thread.later])
                )
                break

    blends.sort(key=lambda one: (one[0].outcome != "kept", one[0].free_energy))
    for record, _ in blends[MOST_KEPT:]:
        record.outcome = "outranked" if record.outcome == "kept" else record.outcome
    rollout = {
        "step": "LANGEVIN_ROLLOUT",
        "steps": landscape.STEPS,
        "soul": "identity" if soul else "centroid",
        "from": [[seeds[index].memory_id for index in pair] for pair in parents],
        "energy": [[ground.energy(a), ground.energy(b)] for a, b in zip(starts, ends, strict=True)],
    }
    return blends, [rollout, {"step": "TRIAGE", "outcomes": [one.outcome for one, _ in blends]}]


def _vectors(rows: list[ShortRow]) -> Array:
    return np.array([dequantise(row.vector) for row in rows if row.vector])


def _triaged(
    thread: Thread, ground: Landscape, model: Model, rng: np.random.Generator
) -> events.SceneRecord:
    pair, quotes = [thread.earlier, thread.later], thread.quotes
    # Without the template, whose words would make every scene look alike.
    text = " ".join(row.content[q.start : q.end] for row, q in zip(pair, quotes, strict=True))
    sources = len({quote.memory_id for quote in quotes})
    fault, similarity, free_energy = ground.triage(unit(model.embed([text])[0]), sources)
    form = int(rng.choice(scenes.QUESTIONS))
    return events.SceneRecord(quotes, form, fault or "kept", similarity, free_energy)
