"""The turns around a memory in its conversation."""

import numpy as np

from reverie.protocol.reads import InContext
from reverie.protocol.views import Memory
from reverie_engine.hrm.filters import RowFilter
from reverie_engine.hrm.view import View
from reverie_engine.reading.views import memory_in

_MOST_CHARACTERS = 4000  # of each, so that a memory and its turns always fit one message


class Surroundings:
    """Who spoke and when is what a caller wants to see past, so only `tags` and `where` apply.

    Those may be what keeps one customer's memories from another's.
    """

    def __init__(self, view: View, reach: int) -> None:
        self._view, self._reach, asked = view, reach, view.scope.filter
        if reach:
            self._shown = RowFilter(tags=asked.tags, where=asked.where).narrowed(
                view.facts, view.hrm
            )

    def add_to(self, memory: InContext, row: int) -> None:
        if not (self._reach and memory.conversation):
            return
        from reverie_engine.ranking.turns import around  # which loads the compiler

        (rows,) = around(
            self._view.hrm, np.array([row], np.int32), self._shown, self._reach
        ).tolist()
        memory.before = [self._turn(own) for own in rows[: self._reach] if own >= 0]
        memory.after = [self._turn(own) for own in rows[self._reach + 1 :] if own >= 0]

    def _turn(self, row: int) -> Memory:
        turn = memory_in(self._view, row, Memory)
        if len(turn.content) > _MOST_CHARACTERS:
            turn.content = f"{turn.content[:_MOST_CHARACTERS]}…"
        return turn
