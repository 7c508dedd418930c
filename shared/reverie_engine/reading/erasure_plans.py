"""An HRM's open erasures, as the plan that replay carries out."""

import numpy as np

from reverie.protocol.erasing import ErasurePlan
from reverie_engine.hrm import stand_ins
from reverie_engine.hrm.erasure import EVERYTHING
from reverie_engine.hrm.rows import ERASE, PRUNED
from reverie_engine.hrm.tables import Hrm


def plan_of(hrm: Hrm, through: int) -> ErasurePlan:
    """The HRM must have every message up to that sequence."""
    rows, erasures = hrm.rows, hrm.progress.erasures
    flagged = np.flatnonzero(rows.flags.view() & ERASE).tolist()
    erase_rows = [row for row in flagged if rows.seq.values[row] in erasures]
    taken, erased = list[str](), dict[str, tuple[int, int]]()
    for row in erase_rows:
        record, pruned = rows.record(row), rows.flags.values[row] & PRUNED
        taken += [] if pruned else record.derived_from
        for name in (record.memory_id, *record.derived_from):
            if name != EVERYTHING or not pruned:
                erased[name] = rows.seq.values[row], rows.stored_at.values[row]
    return ErasurePlan(
        through=through,
        last_erasure=hrm.progress.last_erasure,
        ready=bool(erasures) and all(hrm.announced.values[row] for row in erase_rows),
        doomed={seq: key for own in erasures.values() for seq, key in own.items()},
        taken=taken,
        erased=erased if erase_rows else None,
        stand_ins=stand_ins.owed(hrm),
    )
