"""The events that make the present equal to an earlier state.

Each has an id that follows from the rollback and from what it mends, and is left out once that is
applied. So a rollback that was interrupted is finished by asking again.
"""

from collections.abc import Callable, Iterator

import numpy as np

from reverie.protocol import events
from reverie.protocol.ids import key_of
from reverie.protocol.times import format_time
from reverie_engine.hrm import export
from reverie_engine.hrm.comparison import Comparison
from reverie_engine.hrm.rows import ERASED, NO_ROW
from reverie_engine.hrm.tables import Hrm
from reverie_engine.hrm.view import Scope, View


def restoring(hrm: Hrm, row: int) -> events.RestoreEvent:
    """The event that makes a version current again, unless something is erased first."""
    event = export.restore_event(hrm, row)
    event.event_id, event.ts, event.basis_seq = None, None, hrm.progress.seq
    return event


def counts(target: View, start: View) -> tuple[int, int, int]:
    """How many facts a rollback restores, reverts and removes."""
    rows = target.hrm.rows
    both = Comparison(rows, target.current & ~target.synthetic, start.current & ~start.synthetic)
    then, now = both.before != NO_ROW, both.after != NO_ROW
    reverted = {first for first in both.changed.tolist() if then[first] and now[first]}
    for first in start.succession.claims:
        if then[first] and now[first]:
            # A claim that comes or goes with its successor is counted there.
            old, new = (
                [by for by in _claimants(view, int(row)) if then[by] and now[by]]
                for view, row in ((target, both.before[first]), (start, both.after[first]))
            )
            if old != new:
                reverted.add(first)
    return int(np.count_nonzero(then & ~now)), len(reverted), int(np.count_nonzero(now & ~then))


class Plan:
    """Of the open rollback. Each of its `stages` is drawn once the one before is stored."""

    def __init__(self, hrm: Hrm, now: int) -> None:
        self._hrm, self._now = hrm, now
        self._prefix, self._rollback = next(reversed(hrm.progress.rollbacks.items()))
        self._target = View(hrm, now, Scope(as_of_seq=self._rollback.to_seq, at=now))
        self._start = View(hrm, now, Scope(as_of_seq=self._rollback.begin - 1, at=now))
        self.stages: list[Callable[[], Iterator[events.Event]]] = [
            self._memories,
            self._undone_claims,
            self._renewed_claims,
            self._beliefs,
            lambda: self._once(events.RolledBackEvent(), "end"),
        ]

    def _memories(self) -> Iterator[events.Event]:
        rows = self._hrm.rows
        both = Comparison(rows, self._target.latest, self._start.latest)
        for first in both.changed.tolist():
            memory_id, wanted = rows.record(first).memory_id, int(both.before[first])
            if rows.seq.values[rows.last_of(memory_id)] < self._rollback.begin:
                gone = wanted == NO_ROW
                event = events.ForgetEvent(memory_id) if gone else restoring(self._hrm, wanted)
                yield from self._once(event, memory_id)

    def _undone_claims(self) -> Iterator[events.Event]:
        """Those that no longer hold go too, since they could make a renewed one a cycle."""
        succession, flags = self._target.succession.catch_up(self._hrm), self._hrm.rows.flags.values
        for first, wanted, held in self._claims():
            for claim in succession.standing(first, lambda _: True):
                stray = claim.by in held or claim.seq > self._rollback.to_seq
                ours = claim.seq < self._rollback.begin and not flags[claim.by] & ERASED
                if stray and ours and claim.by not in wanted:
                    yield from self._supersede(first, claim.by, undo=True)

    def _renewed_claims(self) -> Iterator[events.Event]:
        for first, wanted, held in self._claims():
            for by in reversed(wanted) if held != wanted else ():
                yield from self._supersede(first, by, undo=False)

    def _claims(self) -> Iterator[tuple[int, list[int], list[int]]]:
        """Each claimed memory that stays, and its claimants then and now, as first rows."""
        midway = View(self._hrm, self._now, Scope(midway=True))
        both = Comparison(self._hrm.rows, self._target.current, midway.current)
        for first in list(midway.succession.claims):
            then, now = int(both.before[first]), int(both.after[first])
            if NO_ROW not in (then, now):
                yield first, _claimants(self._target, then), _claimants(midway, now)

    def _supersede(self, first: int, by: int, *, undo: bool) -> Iterator[events.Event]:
        old_id, new_id = (self._hrm.rows.record(row).memory_id for row in (first, by))
        event = events.SupersedeEvent(old_id, new_id, undo)
        return self._once(event, event.key())

    def _beliefs(self) -> Iterator[events.Event]:
        """The identity, and the trust in each source, unless they were set meanwhile."""
        journal = self._hrm.journal
        seqs = journal.seq.view().copy()
        for kind in (events.IdentityEvent, events.TrustEvent):
            later = np.flatnonzero(journal.of_kind(kind, seqs > self._rollback.to_seq)).tolist()
            for key in dict.fromkeys(journal.event(index).key() for index in later):
                if journal.of_kind(kind, seqs > self._rollback.begin, key).any():
                    continue
                then = journal.latest(kind, seqs <= self._rollback.to_seq, key)
                unset = (
                    events.TrustEvent(key, events.DEFAULT_TRUST)
                    if key
                    else events.IdentityEvent(" ")
                )
                yield from self._once(then or unset, key)

    def _once(self, event: events.Event, subject: str) -> Iterator[events.Event]:
        name = key_of(f"{events.kind_of(event)}/{subject}".encode()).hex()
        event.event_id, event.ts = f"{self._prefix}/{name}", format_time(self._rollback.ts)
        if self._hrm.applied_at(event.event_id) is None:
            yield event


def _claimants(view: View, row: int) -> list[int]:
    return [view.hrm.rows.origin.values[current] for current in view.claimants(row)]
