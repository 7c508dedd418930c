"""Which rows a read sees. The past is only another mask over the same columns.

Each mask narrows the one before: `happened`, `latest`, `current`, `unexpired`, `facts` (or
`imagined`), `admitted`, `recallable`. None depends on a row beyond the cut, apart from what was
erased.
"""

from bisect import bisect_right
from collections.abc import Iterator
from datetime import UTC, tzinfo
from functools import cached_property

import numpy as np
from msgspec import Struct

from reverie.protocol import events
from reverie.protocol.times import NEVER
from reverie_engine.hrm import extracts, spacetime
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.filters import RowFilter
from reverie_engine.hrm.horizon import check_position, check_times
from reverie_engine.hrm.rows import ERASED, FADES, NOT_A_VERSION, OPEN, SYNTHETIC
from reverie_engine.hrm.succession import Succession, Supersession
from reverie_engine.hrm.tables import Cache, Hrm


class Scope(Struct, frozen=True, kw_only=True):
    """What a read asks to see. Times are microseconds."""

    as_of: int | None = None  # a cut by the events' `ts`
    known_at: int | None = None  # by their store time
    as_of_seq: int | None = None  # by their position
    at: int | None = None
    include_synthetic: bool = False
    allow_future: bool = True
    zone: tzinfo = UTC
    include_faded: bool = False
    filter: RowFilter = RowFilter()
    midway: bool = False  # it may see part of a rollback, as only that rollback should


class _Gains(Cache):
    """The first rows of strengthened memories, sorted, with each one's summed gain."""

    origins: Array = np.zeros(0)
    gains: Array
    entries: Array  # of the journal, which those were made from


class _LastFacts(Cache):
    """The last read's facts, which hold until the agent changes or something expires."""

    mask: Array
    cut: tuple[int, int, int | None] | None = None
    since = until = 0  # clocks


class View:
    """A scope's cut, clock, gates and filters on one HRM.

    It stays true as the HRM grows, but not across an erase. Each mask has one boolean for each of
    the first `size` rows, and must not be changed, since views share them.
    """

    def __init__(self, hrm: Hrm, now: int, scope: Scope = Scope()) -> None:  # noqa: B008
        self.hrm, self.scope, self.as_of = hrm, scope, scope.as_of
        progress = hrm.progress
        self.seq = progress.seq
        if scope.as_of_seq is not None:
            self.seq = min(self.seq, scope.as_of_seq)
        if scope.known_at is not None:
            self.seq = min(self.seq, _last_seq_by(hrm, scope.known_at))
        if progress.rollbacks and not scope.midway:
            self.seq = progress.outside_rollbacks(self.seq)
        self.size = bisect_right(hrm.rows.seq.values, self.seq)
        # Taken now, so that masks from before an erase are never shared with views after it.
        self._cut = progress.seq, self.seq, self.as_of

        cuts = [cut for cut in (scope.as_of, scope.known_at) if cut is not None]
        if scope.as_of_seq is not None:
            last_row = hrm.rows.stored_at.values[self.size - 1] if self.size else 0
            cuts.append(max(last_row, progress.horizon.stored_at if progress.horizon else 0))
        self.now = progress.clock(now)
        self.clock = min(cuts, default=self.now) if scope.at is None else scope.at
        if progress.horizon:
            clock = self.clock if cuts or scope.at is not None else None
            check_times(progress.horizon, as_of=scope.as_of, known_at=scope.known_at, clock=clock)
            check_position(progress.horizon, self.seq)

    def flagged(self, flags: int) -> Array:
        """Rows with any of the flags."""
        return self.hrm.rows.flags.view()[: self.size] & flags != 0

    @cached_property
    def happened(self) -> Array:
        """Rows whose events are within the cut."""
        if self.as_of is None:
            return np.ones(self.size, bool)
        return self.hrm.rows.ts.view()[: self.size] <= self.as_of

    @cached_property
    def latest(self) -> Array:
        """The version that each memory not forgotten had at the cut."""
        following = self.hrm.rows.following.view()[: self.size]
        mask: Array = self.happened & ~self.flagged(NOT_A_VERSION)
        followed = np.flatnonzero(following < self.size)
        mask[followed] &= ~self.happened[following[followed]]
        return mask

    @cached_property
    def current(self) -> Array:
        """`latest`, less what was extracted from a memory that has ended or been reworded."""
        return (
            extracts.without_stale(self.hrm, self.latest) if len(self.hrm.lineage) else self.latest
        )

    @cached_property
    def extracted(self) -> Array:
        return extracts.flagged(self.hrm, self.size)

    @cached_property
    def unexpired(self) -> Array:
        return self.current & (self.hrm.rows.expires_at.view()[: self.size] > self.clock)

    @cached_property
    def synthetic(self) -> Array:
        return self.flagged(SYNTHETIC)

    @cached_property
    def imagined(self) -> Array:
        """Synthetic memories that have not ended, and none of whose sources has."""
        mask: Array = self.unexpired & self.synthetic
        lineage = self.hrm.lineage
        if not len(lineage) or not mask.any():
            return mask
        owners, sources = lineage.owner.view(), lineage.origin.view()
        known = (owners < self.size) & (sources >= 0)
        owners, sources = owners[known], sources[known]
        origin = self.hrm.rows.origin.view()[: self.size]
        ended = self.happened.copy()  # at each memory's first row
        ended[origin[self.unexpired]] = False
        while len(orphans := owners[ended[sources] & mask[owners]]):
            mask[orphans], ended[origin[orphans]] = False, True
        return mask

    @cached_property
    def orphaned(self) -> Array:
        return self.unexpired & self.synthetic & ~self.imagined

    @cached_property
    def facts(self) -> Array:
        """Real memories that pass the gates. Every ranking statistic comes from these alone."""
        last = self.hrm.cache(_LastFacts)
        if last.cut != self._cut or not last.since <= self.clock < last.until:
            last.mask = self.unexpired & ~self.synthetic
            ends = self.hrm.rows.expires_at.view()
            ends = ends[ends != NEVER]
            last.cut, last.since = self._cut, self.clock
            last.until = int(ends[ends > self.clock].min(initial=NEVER))
        return last.mask if self.scope.allow_future else last.mask & ~self._upcoming()

    def _upcoming(self) -> Array:
        rows, progress = self.hrm.rows, self.hrm.progress
        occurred_at = rows.occurred_at.view()[: self.size]
        mask: Array = occurred_at > self.clock
        if progress.clock_went_back or progress.stored_at > self.now:
            # What a fast clock recorded has happened all the same.
            ts = rows.ts.view()[: self.size]
            mask &= (ts <= self.now) | (occurred_at > ts)
        return mask

    @cached_property
    def admitted(self) -> Array:
        """What the read may return."""
        gated = self.facts | self.imagined if self.scope.include_synthetic else self.facts
        return self.filtered(gated)

    @cached_property
    def recallable(self) -> Array:
        """`admitted`, less what has faded."""
        fading = self.flagged(FADES)
        if self.scope.include_faded or not fading.any():
            return self.admitted
        old = self.hrm.rows.occurred_at.view()[: self.size] <= self.clock - spacetime.FADED_AGE
        return self.admitted & ~(fading & old)

    def filtered(self, mask: Array) -> Array:
        return self.scope.filter.narrowed(mask, self.hrm)

    @cached_property
    def skipped(self) -> Array:
        """Skipped messages within the cut. They have no time but the log's."""
        mask: Array = self.hrm.skipped.seq.view() <= self.seq
        if self.as_of is not None:
            mask &= self.hrm.skipped.stored_at.view() <= self.as_of
        return mask

    @cached_property
    def entries(self) -> Array:
        """Journal entries within the cut."""
        mask: Array = self.hrm.journal.seq.view() <= self.seq
        if self.as_of is not None:
            mask &= self.hrm.journal.ts.view() <= self.as_of
        return mask

    def strength(self, rows: Array) -> Array | float:
        journal = self.hrm.journal
        if not len(journal):
            return 1.0
        origins, gains = self._gains
        wanted = self.hrm.rows.origin.view()[rows]
        places = np.searchsorted(origins, wanted)
        strength: Array = 1 + gains[places] * (origins[places] == wanted)
        return np.minimum(strength, spacetime.MAX_STRENGTH)

    @cached_property
    def _gains(self) -> tuple[Array, Array]:
        journal, cache = self.hrm.journal, self.hrm.cache(_Gains)
        mask = journal.of_kind(events.StrengthenEvent, self.entries)
        entries = np.flatnonzero(mask)
        if not len(cache.origins) or not np.array_equal(entries, cache.entries):
            owners, origins = journal.citations(mask)
            # A last origin above every row gives each search a place to land.
            cache.origins, groups = np.unique(np.append(origins, OPEN), return_inverse=True)
            cache.gains = np.bincount(groups, np.append(journal.gain.view()[owners], 0))
            cache.entries = entries
        return cache.origins, cache.gains

    def mass(self, rows: Array) -> Array:
        importance, arousal = self.hrm.rows.importance.view(), self.hrm.rows.arousal.view()
        return spacetime.mass(importance.take(rows), arousal.take(rows), self.strength(rows))

    def row_of(self, memory_id: str) -> int | None:
        """The memory's last row within the cut."""
        chain = self.hrm.rows.chain(memory_id)
        return next((row for row in chain if row < self.size and self.happened[row]), None)

    @cached_property
    def succession(self) -> Succession:
        return self.hrm.cache(Succession).catch_up(self.hrm)

    @property
    def has_successors(self) -> bool:
        return bool(self.succession.claims)

    def successor(self, row: int) -> int | None:
        """The current row of the fact that supersedes this row's memory, by the latest claim."""
        if self.hrm.rows.origin.values[row] not in self.succession.claims:
            return None
        return next((current for current in self.claimants(row) if self.facts[current]), None)

    def claimants(self, row: int) -> Iterator[int]:
        """The current row of each memory whose claim on this one holds, the latest claim first."""
        rows = self.hrm.rows

        def happened(claim: Supersession) -> bool:
            return claim.seq <= self.seq and (self.as_of is None or claim.ts <= self.as_of)

        for claim in self.succession.standing(rows.origin.values[row], happened):
            erased = rows.flags.values[claim.by] & ERASED
            current = None if erased else self.row_of(rows.record(claim.by).memory_id)
            if current is None or not self.current[current]:
                continue
            # An id that was forgotten and used again is another memory.
            if not any(rows.forgotten_since(own, claim.seq) for own in (row, current)):
                yield current

    def with_successors(self, rows: list[int], allowed: Array) -> list[int]:
        """These rows, and then their successors, each chain as far as the mask allows."""
        found, seen = list(rows), set(rows)
        for row in found:  # which grows
            successor = self.successor(row)
            if successor is not None and successor not in seen and allowed[successor]:
                seen.add(successor)
                found.append(successor)
        return found

    def without_vectors(self, mask: Array) -> tuple[int, Array]:
        """How many of these rows wait for vectors, and the rows whose text the model refused."""
        lacking = np.flatnonzero(mask & (self.hrm.passages.count.view()[: self.size] == 0))
        refused = lacking[self.hrm.announced.view()[lacking] != 0]
        return len(lacking) - len(refused), refused


def _last_seq_by(hrm: Hrm, moment: int) -> int:
    horizon = hrm.progress.horizon
    last = horizon.seq if horizon and moment >= horizon.stored_at else 0  # whose row may be gone
    ends = (one.end for one in hrm.progress.rollbacks.values() if one.ended_at <= moment)
    last = max([last, *ends])
    for table in (hrm.rows, hrm.skipped, hrm.journal):
        if hrm.progress.clock_went_back:
            stored = _best_cut(table.stored_at.view() <= moment)
        else:
            stored = bisect_right(table.stored_at.values, moment)
        if stored:
            last = max(last, table.seq.values[stored - 1])
    return last


def _best_cut(early: Array) -> int:
    """The length of the start that leaves the fewest messages on the wrong side."""
    lead = np.append(0, np.cumsum(np.where(early, 1, -1)))
    return int(np.flatnonzero(lead == lead.max())[-1])
