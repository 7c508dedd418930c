"""Facts that a language model distilled from other memories, and that end with those."""

from bisect import bisect_right

import numpy as np

from reverie.protocol.events import EXTRACTED
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.rows import NO_ROW, REMOVED, name_code
from reverie_engine.hrm.tables import Hrm


def flagged(hrm: Hrm, size: int) -> Array:
    """A mask of the extracted rows. One that names no source is an ordinary memory."""
    mask, owners = np.zeros(size, bool), hrm.lineage.owner.view()
    owners = owners[: np.searchsorted(owners, np.int32(size))]
    mask[owners] = hrm.rows.source.view()[owners] == name_code(EXTRACTED)
    return mask


def without_stale(hrm: Hrm, versions: Array) -> Array:
    """These versions, less the extracted ones whose sources are not among them as they were."""
    rows, size = hrm.rows, len(versions)
    owners, sources = hrm.lineage.owner.view(), hrm.lineage.origin.view()
    known = np.flatnonzero((owners < size) & (sources != NO_ROW))
    known = known[rows.source.view()[owners[known]] == name_code(EXTRACTED)]
    if not len(known):
        return versions
    owners, sources = owners[known], sources[known]
    version_of, present = np.full(size, NO_ROW), np.flatnonzero(versions)
    version_of[rows.origin.view()[present]] = present
    now, mask = version_of[sources], versions.copy()
    mask[owners[now == NO_ROW]] = False
    changed = mask[owners] & (now > owners)
    for owner, later in zip(owners[changed].tolist(), now[changed].tolist(), strict=True):
        then = later
        while then > owner:
            then = rows.previous.values[then]
        if then != NO_ROW and not rows.flags.values[then] & REMOVED:
            mask[owner] &= rows.text.values[then] == rows.text.values[later]
    return mask


def last_source(hrm: Hrm, row: int) -> str | None:
    """The id of the last memory that an extracted row names, if the agent has it."""
    first = hrm.lineage.origin.values[bisect_right(hrm.lineage.owner.values, row) - 1]
    return None if first == NO_ROW else hrm.rows.record(first).memory_id
