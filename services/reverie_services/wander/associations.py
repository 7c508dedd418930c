"""Threads from the seeds: the same matter at distant times, with a reason that can be checked."""

import math

from reverie.protocol.simulation import Association
from reverie.protocol.views import Memory
from reverie_engine.serving.simulation_run import SimulationRun
from reverie_engine.simulation.seeds import memory_fields
from reverie_engine.simulation.threads import Thread, Threads
from reverie_engine.text import terms

MOST = 5
_LEAST_DAYS = 1


def find_threads(run: SimulationRun) -> list[Thread]:
    """Best first. Each starts from a spatial seed, and no memory is in two of them."""
    scored = _scored(run, loose=False)
    if not scored and run.prompt:  # what was asked about is reason enough
        asked = set(terms.terms_of(run.prompt))
        scored = [
            (score, thread)
            for score, thread in _scored(run, loose=True)
            if not asked.isdisjoint(terms.terms_of(" ".join(thread.topics)))
        ]
    found, used = list[Thread](), set[str]()
    for _, thread in sorted(scored, key=lambda entry: -entry[0]):
        ids = {thread.earlier.memory_id, thread.later.memory_id}
        if used.isdisjoint(ids) and len(found) < MOST:
            used |= ids
            found.append(thread)
    return found


def _scored(run: SimulationRun, *, loose: bool) -> list[tuple[float, Thread]]:
    threads = Threads(run.rows, run.gathered, loose=loose)
    return [
        (thread.similarity * math.log1p(thread.days_apart) * row.relevance, thread)
        for row, seed in zip(run.mix.rows, run.mix.seeds, strict=True)
        if "spatial" in seed.sets
        for thread in threads.from_row(row)
        if thread.days_apart >= _LEAST_DAYS
    ]


def association(thread: Thread) -> Association:
    words, days = ", ".join(f"“{word}”" for word in thread.topics), round(thread.days_apart)
    why = f"Both are about {words}, {days:,} day{'s' * (days != 1)} apart."
    pair = [Memory(**memory_fields(row)) for row in (thread.earlier, thread.later)]
    return Association(pair, why, thread.similarity, thread.days_apart)
