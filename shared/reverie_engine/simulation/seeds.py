"""The seed mixer: from a shortlist to the few memories that a simulation starts from.

The seeds are the union of four sets: the most relevant rows, those in phase with the clock, those
against it, and the heaviest. Each appears once, and the cap never empties a set.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import structlog
from msgspec import Struct

from reverie.protocol.errors import whereabouts
from reverie.protocol.simulation import Seed, ShortRow, Simulation, Step
from reverie.protocol.times import DAY, format_time, from_datetime
from reverie.protocol.views import Memory
from reverie_engine.hrm import spacetime

MAX_SEEDS = 16
SET_SIZES = {"spatial": 8, "in_phase": 4, "anti_phase": 4, "flashbulb": 2}
_FLASHBULB_BONUS = 0.2

log = structlog.get_logger()


class Mode(Struct, frozen=True):
    name: str
    ahead: int  # the simulation clock's lead on the read's
    rho_plus: float
    rho_minus: float
    recency_lambda: float
    speculative: bool  # it takes anti-phase seeds, and future and synthetic rows


WANDER = Mode("wander", 0, 0.35, 0.35, 0.3, speculative=True)
NREM = Mode("nrem", 0, 0.10, 0.0, 1.0, speculative=False)
REM = Mode("rem", DAY, 0.35, 0.35, 0.3, speculative=True)


class Mix(Struct):
    clock: int  # t_s
    rows: list[ShortRow]  # the seeds, best first
    seeds: list[Seed]  # the same, for a reply
    step: Step


def mix(shortlist: Sequence[ShortRow], clock: int, mode: Mode, request: Simulation) -> Mix:
    """If mixing fails, the most relevant rows stand in, and the trace step says so."""
    t_s = clock + mode.ahead
    scale = mode.recency_lambda if request.recency_lambda is None else request.recency_lambda
    step: Step = {
        "step": "SPACETIME_SEED",
        "mode": mode.name,
        "t_s": format_time(t_s),
        "lambda": scale,
        "rho_plus": mode.rho_plus,
        "rho_minus": mode.rho_minus,
        "shortlist": len(shortlist),
        "degraded": False,
    }
    try:
        chosen = _choose(shortlist, t_s, mode, scale, request)
    except Exception as error:
        log.error("seed mixing failed", where=whereabouts(error))
        step["degraded"] = True
        ranked = sorted(shortlist, key=lambda row: -row.relevance)[: SET_SIZES["spatial"]]
        chosen = [_seed(row, 0.0, row.relevance, ["spatial"]) for row in ranked]
    step["sets"] = {seed.memory_id: seed.sets for seed in chosen}
    rows = {row.memory_id: row for row in shortlist}
    return Mix(t_s, [rows[seed.memory_id] for seed in chosen], chosen, step)


def _seed(row: ShortRow, psi: float, score: float, sets: list[str]) -> Seed:
    return Seed(**memory_fields(row), psi=float(psi), score=float(score), sets=sets)


def memory_fields(memory: Memory) -> dict[str, Any]:
    return {name: getattr(memory, name) for name in Memory.__struct_fields__}


def _choose(
    shortlist: Sequence[ShortRow], t_s: int, mode: Mode, scale: float, request: Simulation
) -> list[Seed]:
    if not shortlist:
        return []
    moments = np.array([from_datetime(row.occurred_at) for row in shortlist])
    relevance, mass, arousal = np.array([(r.relevance, r.mass, r.arousal) for r in shortlist]).T
    psi = spacetime.psi(t_s, moments)
    spatial = relevance * spacetime.recency(t_s - moments, mass, arousal, scale)
    flashbulb = mass >= request.mass_floor
    score = spatial + mode.rho_plus * np.maximum(psi, 0) + mode.rho_minus * np.maximum(-psi, 0)
    score += _FLASHBULB_BONUS * flashbulb
    orders = {"spatial": spatial, "in_phase": psi, "anti_phase": -psi, "flashbulb": mass}
    members = {}
    for name, merit in orders.items():
        size = SET_SIZES[name] if getattr(request, name) is None else getattr(request, name)
        best = np.argsort(-merit, kind="stable")
        members[name] = (best[flashbulb[best]] if name == "flashbulb" else best)[:size].tolist()
    if not mode.speculative:
        members["anti_phase"] = []
    _cap(members)
    union = sorted({index for own in members.values() for index in own}, key=lambda i: -score[i])
    sets = {i: [name for name, own in members.items() if i in own] for i in union}
    return [_seed(shortlist[i], psi[i], score[i], sets[i]) for i in union]


def _cap(members: dict[str, list[int]]) -> None:
    """Drops the weakest spatial rows, then the largest set's weakest, but never a whole set."""
    while len({index for own in members.values() for index in own}) > MAX_SEEDS:
        spatial = members["spatial"]
        others = {index for own in members.values() if own is not spatial for index in own}
        alone = [index for index in spatial[1:] if index not in others]
        if alone:
            spatial.remove(alone[-1])
        else:
            max(members.values(), key=len).pop()
