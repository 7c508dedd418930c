"""The turns around a turn, among those that a view can see.

One cached array holds every turn, sorted by conversation and time. A binary search finds a row's
place there, and a walk from it passes over the rows that are no facts in the view.
"""

import numpy as np

from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.rows import NO_ROW
from reverie_engine.hrm.tables import Cache, Hrm
from reverie_engine.ranking.kernels import compiled

REACH = 4  # turns on each side

# Conversation, `occurred_at` and first row of the memory: a revised turn keeps its place.
Keys = tuple[Array, Array, Array]


class _Order(Cache):
    """The rows that belong to a conversation, sorted by their keys."""

    def __init__(self) -> None:
        self.rows = np.empty(0, np.int32)
        self.covered = 0

    def catch_up(self, keys: Keys) -> None:
        conversation, occurred_at, origin = keys
        new = self.covered + np.flatnonzero(conversation[self.covered :]).astype(np.int32)
        self.covered = len(conversation)
        if len(new):
            new = new[np.lexsort((origin[new], occurred_at[origin[new]], conversation[new]))]
            self.rows = np.insert(self.rows, _places(self.rows, keys, new), new)


def around(hrm: Hrm, rows: Array, facts: Array, reach: int = REACH) -> Array:
    """For each row, so many facts before it in its conversation, itself, and those after.

    Where there is none, the entry is `NO_ROW`.
    """
    keys = (hrm.rows.conversation.view(), hrm.rows.occurred_at.view(), hrm.rows.origin.view())
    order = hrm.cache(_Order)
    if order.covered < len(hrm.rows):
        order.catch_up(keys)
    return _around(order.rows, keys[0], _places(order.rows, keys, rows), rows, facts, reach)


@compiled
def _places(order: Array, keys: Keys, rows: Array) -> Array:
    conversation, occurred_at, origin = keys
    places = np.empty(len(rows), np.int64)
    for index, row in enumerate(rows):
        key = (conversation[row], occurred_at[origin[row]], origin[row], row)
        low, high = 0, len(order)
        while low < high:
            middle = (low + high) // 2
            other = order[middle]
            if (conversation[other], occurred_at[origin[other]], origin[other], other) < key:
                low = middle + 1
            else:
                high = middle
        places[index] = low
    return places


@compiled
def _around(
    order: Array, conversation: Array, places: Array, rows: Array, facts: Array, reach: int
) -> Array:
    found = np.full((len(rows), 2 * reach + 1), NO_ROW, np.int32)
    for index, row in enumerate(rows):
        found[index, reach] = row
        if not conversation[row]:
            continue
        for step in (-1, 1):
            place, taken = places[index] + step, 0
            while taken < reach and 0 <= place < len(order):
                other = order[place]
                if conversation[other] != conversation[row]:
                    break
                if other < len(facts) and facts[other]:
                    taken += 1
                    found[index, reach + step * taken] = other
                place += step
    return found
