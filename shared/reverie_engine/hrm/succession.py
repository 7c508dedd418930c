"""Which memory was said to supersede which.

A claim comes with a row (`supersedes`) or is a journal entry (`supersede`, which can also undo
one). Claims are only ever added. Whether one counts is for each view to say.
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from msgspec import Struct

from reverie.protocol import events
from reverie_engine.hrm import journal
from reverie_engine.hrm.rollbacks import owner_of
from reverie_engine.hrm.rows import ERASED, NO_ROW
from reverie_engine.hrm.tables import Cache, Hrm


class Supersession(Struct, order=True):
    seq: int
    ts: int
    by: int  # the first row of the successor
    undo: bool = False
    by_rollback: bool = False


class Succession(Cache):
    """The claims on each memory, by its first row, in log order."""

    def __init__(self) -> None:
        self.claims: dict[int, list[Supersession]] = defaultdict(list)
        self._references = self._entries = 0  # how many of each have been read

    def catch_up(self, hrm: Hrm) -> "Succession":
        rows, stated, entries = hrm.rows, hrm.superseded, hrm.journal
        new = []
        for index in range(self._references, len(stated)):
            row = stated.owner.values[index]
            claim = Supersession(rows.seq.values[row], rows.ts.values[row], rows.origin.values[row])
            new.append((claim, stated.origin.values[index]))
        if self._entries < len(entries):
            kind = journal.KINDS.index(events.SupersedeEvent)
            found = self._entries + np.flatnonzero(entries.kind.view()[self._entries :] == kind)
            for index in found.tolist():
                cited = np.searchsorted(entries.cites.owner.view(), np.int32(index))
                old, by = entries.cites.origin.values[cited : cited + 2]
                event = entries.event(index)
                undo, by_rollback = getattr(event, "undo", False), owner_of(hrm, event.event_id)
                seq, ts = entries.seq.values[index], entries.ts.values[index]
                new.append((Supersession(seq, ts, by, undo, bool(by_rollback)), old))
        for claim, old in sorted(new):
            if NO_ROW not in (old, claim.by):  # as in a file that was cut before one of them
                self.claims[old].append(claim)
        self._references, self._entries = len(stated), len(entries)
        return self

    def is_settled(self, old: int, new: int, seq: int) -> bool:
        """Whether anyone had said, or denied, that the one supersedes the other, by first rows.

        A rollback denies nothing: it opens the question again.
        """
        said = [one for one in self.claims.get(old, ()) if one.by == new and one.seq <= seq]
        return bool(said) and not (said[-1].undo and said[-1].by_rollback)

    def standing(self, origin: int, counts: Callable[[Supersession], bool]) -> list[Supersession]:
        """The claims on the memory that count and were not undone, the latest first."""
        by_successor: dict[int, Supersession] = {}
        for claim in filter(counts, self.claims.get(origin, ())):
            by_successor.pop(claim.by, None)
            if not claim.undo:
                by_successor[claim.by] = claim
        return list(reversed(by_successor.values()))


def fault_of(hrm: Hrm, old_id: str, new_id: str) -> str | None:
    """Why the new memory, which may not exist yet, cannot supersede the old one."""
    rows = hrm.rows
    old, new = rows.last_of(old_id), rows.last_of(new_id)
    if old_id == new_id:
        return "a memory cannot supersede itself"
    if old == NO_ROW:
        return f"there is no memory {old_id!r} to supersede"
    succession = hrm.cache(Succession).catch_up(hrm)
    reached = set[int]()
    waiting = [] if new == NO_ROW else [rows.origin.values[new]]
    while waiting:
        origin = waiting.pop()
        if origin not in reached and not rows.flags.values[origin] & ERASED:
            reached.add(origin)
            waiting += (claim.by for claim in succession.standing(origin, lambda _: True))
    if rows.origin.values[old] in reached:
        return f"{old_id!r} already supersedes {new_id!r}, so this would make a cycle"
    return None
