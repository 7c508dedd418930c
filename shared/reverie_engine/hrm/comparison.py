"""Which memories differ between two states of one HRM."""

import numpy as np

from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.rows import NO_ROW, Rows


class Comparison:
    """`before` and `after` have, at each memory's first row, its version or `NO_ROW`."""

    def __init__(self, rows: Rows, before: Array, after: Array) -> None:
        """Takes a mask of each state's versions."""
        self.before, self.after = _by_origin(rows, before), _by_origin(rows, after)
        changed = np.flatnonzero(self.before != self.after)
        old, new, digests = self.before[changed], self.after[changed], rows.digest.view()
        # A version that was restored is the one that it was.
        same = (old != NO_ROW) & (new != NO_ROW) & (digests[2 * old] == digests[2 * new])
        self.changed = changed[~same]  # first rows


def _by_origin(rows: Rows, mask: Array) -> Array:
    versions, chosen = np.full(len(rows), NO_ROW), np.flatnonzero(mask)
    versions[rows.origin.view()[chosen]] = chosen
    return versions
