"""Retention as the fold sees it: what a `prune` takes, which then goes as in an erasure.

Of a memory that lives on, a prune takes the start of its chain. A few of those rows stay as blanks,
since others depend on their places: the first, which links and claims point at; those that
supersede something; and the forget that ended earlier claims. See also `stand_ins`.
"""

import numpy as np

from reverie.protocol import events
from reverie.protocol.errors import Rejected
from reverie.protocol.events import Horizon
from reverie.protocol.times import NEVER
from reverie_engine.hrm import erasure, extracts
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.horizon import later_of
from reverie_engine.hrm.rows import (
    BLANK,
    ERASE,
    ERASED,
    FORGET,
    NO_ROW,
    NOT_A_VERSION,
    OPEN,
    PRUNED,
    SYNTHETIC,
    Record,
)
from reverie_engine.hrm.skipped import DUPLICATE, REJECTED, STAND_IN, mark
from reverie_engine.hrm.tables import CLOCK_SLACK, Hrm

_NEVER_AGO = -NEVER


class Selection:
    """The rows that are older than the limits, as masks. An ending counts up to `through_seq`."""

    def __init__(
        self,
        hrm: Hrm,
        history_before: int | None,
        memories_before: int | None,
        through_seq: int = NEVER,
    ) -> None:
        self._hrm, rows = hrm, hrm.rows
        self._limits = history_before, memories_before
        flags, ts, origin = rows.flags.view(), rows.ts.view(), rows.origin.view()
        numbers, following = np.arange(len(rows)), rows.following.view()
        following = np.where(following == OPEN, numbers, following)  # a last row, itself
        self._following, self._versions = following, flags & NOT_A_VERSION == 0

        before = _NEVER_AGO if history_before is None else history_before
        self._expired = self._versions & (np.maximum(ts, rows.expires_at.view()) < before)
        self._replaced = self._versions & (following > numbers) & (ts[following] < before)
        self._replaced &= rows.seq.view()[following] <= through_seq
        ended = np.flatnonzero(self._expired | self._replaced)
        ended = np.where(flags[following[ended]] & FORGET, following[ended], ended)
        self._last_ended = self._last_of_each(ended)

        newest = self._last_of_each(np.flatnonzero(self._versions))
        before = _NEVER_AGO if memories_before is None else memories_before
        self._aged = (newest != NO_ROW) & (ts[newest] < before)
        over = (self._last_ended != NO_ROW) & (following[self._last_ended] == self._last_ended)
        self.gone = self._with_orphans(self._aged | over, newest)  # at each memory's first row

        present = flags & (ERASE | ERASED) == 0
        self.whole = present & self.gone[origin]
        self.starts = present & ~self.whole & (flags & BLANK == 0)
        self.starts &= numbers <= self._last_ended[origin]

    @property
    def count(self) -> int:
        """Of versions."""
        return int(np.count_nonzero(self._versions & (self.whole | self.starts)))

    def survivors(self) -> Array:
        """The first row that stays of each memory that loses its start."""
        firsts = np.unique(self._hrm.rows.origin.view()[self.starts])
        return self._following[self._last_ended[firsts]]

    def event(self) -> events.PruneEvent:
        rows, (history_before, memories_before) = self._hrm.rows, self._limits
        limits = [history_before] if (self._expired | self._replaced).any() else []
        limits += [memories_before] if self._aged.any() else []
        # What has expired is in no read at a later clock, wherever that cuts the log.
        ending = self._following[self._replaced & ~self._expired].max(initial=NO_ROW)
        horizon = Horizon(
            ts=max((limit for limit in limits if limit is not None), default=0),
            seq=0 if ending == NO_ROW else rows.seq.values[ending],
            stored_at=0 if ending == NO_ROW else rows.stored_at.values[ending],
            clock=int(rows.expires_at.view()[self._expired].max(initial=0)),
        )
        return events.PruneEvent(horizon, *self._limits, self.count, int(self.gone.sum()))

    def _last_of_each(self, chosen: Array) -> Array:
        """At each memory's first row: the last of these rows that is its own, or `NO_ROW`."""
        last = np.full(len(self._versions), NO_ROW)
        np.maximum.at(last, self._hrm.rows.origin.view()[chosen], chosen)
        return last

    def _text_replaced_by(self) -> Array:
        """At each memory's first row: the last row that replaced a text which is now pruned."""
        rows = self._hrm.rows
        origin, text = rows.origin.view(), rows.text.view()
        taken = self._versions & (np.arange(len(rows)) <= self._last_ended[origin])
        survivor = self._following[self._last_ended[origin]]
        return self._last_of_each(self._following[taken & (text != text[survivor])])

    def _with_orphans(self, gone: Array, newest: Array) -> Array:
        """A dream or an extract goes with its source, or with the text that it may quote."""
        rows, lineage = self._hrm.rows, self._hrm.lineage
        owners, sources = lineage.owner.view(), lineage.origin.view()
        firsts, extracted = rows.origin.view()[owners], extracts.flagged(self._hrm, len(rows))
        dreamed = (rows.flags.view()[owners] & SYNTHETIC != 0) | extracted[owners]
        dreamed &= (newest[firsts] == owners) & (sources != NO_ROW)
        owners, firsts, sources = owners[dreamed], firsts[dreamed], sources[dreamed]
        gone[firsts[owners < self._text_replaced_by()[sources]]] = True
        while len(orphans := firsts[gone[sources] & ~gone[firsts]]):
            gone[orphans] = True
        return gone


def apply(hrm: Hrm, event: events.PruneEvent, event_id: str, seq: int) -> None:
    rows, progress = hrm.rows, hrm.progress
    if (
        event.horizon.seq >= seq
        or max(event.horizon.ts, event.horizon.clock) > progress.stored_at + CLOCK_SLACK
    ):
        raise Rejected("the horizon is in the future")
    chosen = Selection(hrm, event.history_before, event.memories_before, event.horizon.seq)
    blanks, survivors = _blanks(hrm, chosen.starts), chosen.survivors().tolist()
    taken = np.flatnonzero(chosen.whole | chosen.starts).tolist()
    gone_ids = [rows.record(row).memory_id for row in np.flatnonzero(chosen.gone).tolist()]
    kept_ids = [rows.record(row).memory_id for row in survivors]

    removed = [row for row in taken if row not in blanks]
    skipped = _copies(hrm, taken, gone_ids, kept_ids) + _old_skipped(hrm, event)
    erasure.doom(hrm, seq, removed, skipped, hrm.journal.cites.owners_citing(gone_ids))
    rows.flags.view()[removed] |= PRUNED
    for row in blanks:
        rows.flags.values[row] |= BLANK
        erasure.doom_message(hrm, seq, rows.seq.values[row], rows.event_ids[row])
    progress.stand_ins_owed |= {rows.seq.values[row] for row in (*blanks, *survivors)}
    progress.horizon = later_of(progress.horizon, event.horizon)
    record = Record(erasure.EVERYTHING, derived_from=gone_ids)
    erasure.leave_row(hrm, event_id, seq, record, ERASE | PRUNED)


def _blanks(hrm: Hrm, starts: Array) -> set[int]:
    rows = hrm.rows
    origin = rows.origin.view()
    blanks = set(np.flatnonzero(starts & (origin == np.arange(len(rows)))).tolist())
    telling = rows.flags.view() & FORGET != 0
    telling[hrm.superseded.owner.view()] = True
    closed, claims = set[int](), set[tuple[object, ...]]()
    for row in np.flatnonzero(starts & telling)[::-1].tolist():
        first, superseded = int(origin[row]), hrm.superseded_with(row)
        if first in closed:
            continue
        if rows.is_lasting_forget(row):
            closed.add(first)
            blanks.add(row)
        elif superseded and (first, *superseded) not in claims:
            claims.add((first, *superseded))
            blanks.add(row)
    return blanks


def _copies(hrm: Hrm, taken: list[int], gone_ids: list[str], kept_ids: list[str]) -> list[int]:
    """Skipped messages that repeat these rows or name these memories, but for needed stand-ins."""
    skipped = hrm.skipped
    if not len(skipped):
        return []
    marks = [mark("event_id", hrm.rows.event_ids[row].decode()) for row in taken]
    marks += [mark("memory_id", name) for name in gone_ids]
    naming = skipped.with_marks([mark("memory_id", name) for name in kept_ids])
    return skipped.with_marks(marks) + [n for n in naming if skipped.state.values[n] != STAND_IN]


def _old_skipped(hrm: Hrm, event: events.PruneEvent) -> list[int]:
    old = hrm.skipped.stored_at.view() < event.horizon.ts
    return np.flatnonzero(old & np.isin(hrm.skipped.state.view(), (DUPLICATE, REJECTED))).tolist()
