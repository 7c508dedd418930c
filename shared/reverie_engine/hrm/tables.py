"""The HRM itself: its tables, and how a row enters them.

Invariants:
- `rows`, `passages` and `announced` grow together. The keyword index may lag, until `settle`.
- Each message of the agent's log became a row, a journal entry or a skipped message, or only
  changed `progress`.
- An erase only flags what it takes. `rebuilt` gives the HRM without it.
"""

from bisect import bisect_left, bisect_right
from typing import TypeVar, cast

import numpy as np
from msgspec import Struct

from reverie.protocol.events import Horizon
from reverie.protocol.ids import key_of
from reverie.protocol.times import NEVER, SECOND
from reverie.protocol.vectors import Space, Vector
from reverie_engine.hrm import journal
from reverie_engine.hrm.columns import Array, Column, KeyIndex, Table
from reverie_engine.hrm.journal import Journal
from reverie_engine.hrm.passages import Passages
from reverie_engine.hrm.postings import Postings
from reverie_engine.hrm.references import References
from reverie_engine.hrm.rows import BLANK, ERASED, NO_ROW, PRUNED, TOMBSTONE, Entry, Rows
from reverie_engine.hrm.skipped import GONE, Skipped

_ROW_BATCH = 128
CLOCK_SLACK = 60 * SECOND  # how far sound clocks may disagree, or be set back


class Rollback(Struct):
    """The span of the log that one rollback's events lie in."""

    begin: int
    to_seq: int
    ts: int  # of all its events
    end: int = NEVER  # the sequence of `rolled_back`, once that is there
    ended_at: int = NEVER
    crossed: bool = False  # someone else's event lies among them

    @property
    def finished(self) -> bool:
        return self.end != NEVER


class Progress(Struct):
    """The few parts of an HRM that are not columns."""

    seq: int = 0  # of the last event that was not a duplicate
    stored_at: int = 0  # of the last message
    clock_went_back: bool = False  # so store times, and the times that default to them, may fall
    last_erasure: int = 0  # a snapshot from before this sequence may hold erased text
    # For each event that started an unfinished erasure, the messages still to be deleted: their
    # sequences, each with the hash of its event id, or "" if that id was never applied.
    erasures: dict[int, dict[int, str]] = {}
    said_erased: int = 0  # the log says that those up to here are finished, but anyone can say so
    last_fact_seq: int = 0
    last_fact_at: int = 0  # when it was stored
    rested: dict[str, int] = {}  # for each background job, the `last_fact_seq` that it has seen
    rollbacks: dict[str, Rollback] = {}  # by the start of their events' ids, oldest first
    horizon: Horizon | None = None
    stand_ins_owed: set[int] = set()  # the sequences that need one before a prune may delete

    @property
    def open_rollback(self) -> Rollback | None:
        latest = next(reversed(self.rollbacks.values()), None)
        return None if latest is None or latest.finished else latest

    def outside_rollbacks(self, seq: int) -> int:
        """The position, or the one before the rollback that it would cut in two."""
        for rollback in reversed(self.rollbacks.values()):
            if rollback.begin <= seq:
                return seq if seq >= rollback.end else rollback.begin - 1
        return seq

    def clock(self, moment: int) -> int:
        """The moment, or the last store time if that is slightly later.

        One that is much later came from a wrong clock, and must not hold the agent in the future.
        """
        return self.stored_at if 0 < self.stored_at - moment <= CLOCK_SLACK else moment


class Cache(Table):
    """What a reader derives from one HRM. It counts in that HRM's size, and is never saved."""


C = TypeVar("C", bound=Cache)


class Hrm(Table):
    def __init__(self, agent: str, space: Space) -> None:
        self.agent = agent
        self.space = space
        self.progress = Progress()
        self.rows = Rows()
        self.passages = Passages(space.dimensions)
        self.postings = Postings()
        self.skipped = Skipped()
        self.journal = Journal()
        self.lineage = References("lineage")  # each row's `derived_from`
        self.superseded = References("superseded")  # and its `supersedes`
        self.applied = KeyIndex("applied")  # event id to sequence, negated once the event is erased
        self.announced = Column("B", "announced")  # for each row: whether T3_MEMORY has it
        self._caches: dict[type[Cache], Cache] = {}

    def cache(self, kind: type[C]) -> C:
        """This HRM's one cache of that class, which is empty when it is first asked for."""
        if kind not in self._caches:
            self._caches[kind] = kind()
        return cast(C, self._caches[kind])

    def size(self) -> int:
        return super().size() + sum(cache.size() for cache in self._caches.values())

    def add(self, *entries: Entry) -> None:
        """No entry may follow another that is added with it. Only the last may have sources."""
        if not entries:
            return
        rows, start = self.rows, len(self.rows)
        rows.add(entries)
        self.passages.add_rows(len(entries))
        self.announced.extend_bytes(bytes(len(entries)))
        given: dict[int, list[Vector]] = {}
        for row, entry in enumerate(entries, start):
            if entry.record.derived_from and not entry.flags & TOMBSTONE:
                self.lineage.add(row, entry.record.derived_from, rows)
            if entry.supersedes:
                self.superseded.add(row, entry.supersedes, rows)
            if (twin := rows.twin.values[row]) != NO_ROW and not entry.flags & TOMBSTONE:
                self.passages.attach(given)  # the twin may be among them
                given = {}
                if not entry.vectors or entry.vectors == self.passages.vectors(twin):
                    self.share_vectors(row)
                    continue
            if entry.vectors:
                given[row] = entry.vectors
        self.passages.attach(given)

    def superseded_with(self, row: int) -> list[str]:
        """The ids in the row's `supersedes`, less those of erased memories."""
        owners, flags = self.superseded.owner.values, self.rows.flags.values
        cited = self.superseded.origin.values[bisect_left(owners, row) : bisect_right(owners, row)]
        return [self.rows.record(first).memory_id for first in cited if not flags[first] & ERASED]

    def applied_at(self, event_id: str | None) -> int | None:
        """The sequence of the event with this id; or, negated, that of its erasure."""
        return self.applied.get(key_of((event_id or "").encode()))

    def share_vectors(self, row: int) -> bool:
        """Whether the row has vectors, after taking its twin's if it had none."""
        twin = self.rows.twin.values[row]
        if twin != NO_ROW and not self.passages.has(row) and self.passages.has(twin):
            self.passages.share(row, twin)
        return self.passages.has(row)

    def take_vectors(self, given: dict[int, list[Vector]]) -> None:
        """Gives each row that has no vectors its twin's, or else these."""
        twins, counts = self.rows.twin.values, self.passages.count.values
        self.passages.attach(
            {row: own for row, own in given.items() if twins[row] == NO_ROW and not counts[row]}
        )
        for row in [row for row in given if not counts[row]]:
            if not self.share_vectors(row):
                self.passages.attach({row: given[row]})

    def settle(self) -> None:
        """Brings the indexes, which are built in batches, up to date."""
        self.postings.settle(self.rows)
        self.passages.settle()

    def holds_erased(self) -> bool:
        """Whether erased text, which no read can see, is still in the columns."""
        flags, sizes = self.rows.flags.view(), np.diff(self.rows.texts.ends.view(), prepend=0)
        unblanked = sizes[self.rows.text.view()[flags & BLANK != 0]].any()
        erased_rows = (flags & ERASED).any() or unblanked
        erased_entries = (self.journal.kind.view() == journal.GONE).any()
        return bool(erased_rows or erased_entries or (self.skipped.state.view() == GONE).any())

    def rebuilt(
        self, rows: Array | bool = True, skipped: Array | bool = True, entries: Array | bool = True
    ) -> "Hrm":
        """A new HRM of the masked rows, skipped messages and entries, less erased ones."""
        copy = Hrm(self.agent, self.space)
        copy.progress, copy.applied = self.progress, self.applied
        kept = (self.rows.flags.view() & ERASED == 0) & rows
        renumbered, new = np.cumsum(kept) - 1, NewRows(copy)
        for row in np.flatnonzero(kept).tolist():
            entry, previous = self.rows.entry(row), self.rows.previous.values[row]
            while previous != NO_ROW and not kept[previous]:
                previous = self.rows.previous.values[previous]
            if previous != NO_ROW:
                entry.previous = int(renumbered[previous])
            if entry.flags & PRUNED and entry.seq not in self.progress.erasures:
                entry.record.derived_from = []  # what a finished prune took
            entry.vectors = [] if entry.flags & BLANK else self.passages.vectors(row)
            superseded = self.superseded_with(row)
            new.make_way(entry.record.memory_id, entry.record.derived_from or superseded)
            entry.supersedes = [name for name in superseded if copy.rows.last_of(name) != NO_ROW]
            new.add(entry)
        new.commit()
        copy.announced.replace_from(0, self.announced.view()[kept])
        copy.skipped.copy_from(self.skipped, skipped)
        old = self.journal
        for index in np.flatnonzero((old.kind.view() != journal.GONE) & entries).tolist():
            seq, stored_at, ts = (own.values[index] for own in (old.seq, old.stored_at, old.ts))
            copy.journal.add(old.event(index), seq, stored_at, ts, copy.rows)
        return copy


class NewRows:
    """Entries that wait to be added together. They all belong to different memories."""

    def __init__(self, hrm: Hrm) -> None:
        self._hrm = hrm
        self._waiting: dict[str, Entry] = {}

    def make_way(self, memory_id: str | None, sources: list[str] | None) -> None:
        """Commits, if what comes next may read a row that is waiting."""
        if sources or memory_id in self._waiting or len(self._waiting) == _ROW_BATCH:
            self.commit()

    def add(self, entry: Entry) -> None:
        self._waiting[entry.record.memory_id] = entry
        # Its sources are looked up as they are now.
        if entry.record.derived_from or entry.supersedes:
            self.commit()

    def commit(self) -> None:
        self._hrm.add(*self._waiting.values())
        self._waiting.clear()
