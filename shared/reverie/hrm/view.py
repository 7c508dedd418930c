"""Which rows a read sees. The past is only another mask over the same columns."""

from bisect import bisect_right
from functools import cached_property
from typing import cast

import numpy as np

from reverie import events, spacetime
from reverie.api import requests
from reverie.api.replies import Viewpoint
from reverie.events import moment_of
from reverie.hrm import filters
from reverie.hrm.columns import Array
from reverie.hrm.medium import Hrm
from reverie.hrm.rows import FADES, NOT_A_VERSION, OPEN, SYNTHETIC
from reverie.times import to_datetime


class View:
    """A request's cut, clock, gates and filters on one HRM.

    It stays true as the HRM grows, but not across an erase. Each mask has one boolean for each of
    the first `size` rows.
    """

    def __init__(self, hrm: Hrm, request: requests.View, now: int) -> None:
        self.hrm, self.request = hrm, request
        self.as_of = moment_of(request.as_of, "as_of", upper=True)
        known_at = moment_of(request.known_at, "known_at", upper=True)
        self.seq = hrm.progress.seq
        if request.as_of_seq is not None:
            self.seq = min(self.seq, request.as_of_seq)
        if known_at is not None:
            self.seq = min(self.seq, _last_seq_by(hrm, known_at))
        self.size = bisect_right(hrm.rows.seq.values, self.seq)

        cuts = [cut for cut in (self.as_of, known_at) if cut is not None]
        if request.as_of_seq is not None:
            cuts.append(hrm.rows.stored_at.values[self.size - 1] if self.size else 0)
        at = moment_of(request.at, "at")
        self._now = hrm.progress.clock(now)
        self.clock = min(cuts, default=self._now) if at is None else at

    @property
    def viewpoint(self) -> Viewpoint:
        return Viewpoint(self.seq, to_datetime(self.clock))

    def flagged(self, flags: int) -> Array:
        """Rows with any of the flags."""
        mask: Array = self.hrm.rows.flags.view()[: self.size] & flags != 0
        return mask

    @cached_property
    def happened(self) -> Array:
        """Rows whose events are within the cut."""
        if self.as_of is None:
            return np.ones(self.size, bool)
        return self.hrm.rows.ts.view()[: self.size] <= self.as_of

    @cached_property
    def current(self) -> Array:
        """The version that each memory not forgotten had at the cut."""
        following = self.hrm.rows.following.view()[: self.size]
        mask: Array = self.happened & ~self.flagged(NOT_A_VERSION)
        followed = np.flatnonzero(following < self.size)
        mask[followed] &= ~self.happened[following[followed]]
        return mask

    @cached_property
    def unexpired(self) -> Array:
        mask: Array = self.current & (self.hrm.rows.expires_at.view()[: self.size] > self.clock)
        return mask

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
        mask: Array = self.unexpired & self.synthetic & ~self.imagined
        return mask

    @property
    def admits_synthetic(self) -> bool:
        wish = self.request.include_synthetic
        return self.request.allow_future if wish is None else wish

    @cached_property
    def facts(self) -> Array:
        """Real memories that pass the gates. Every ranking statistic comes from these alone."""
        mask: Array = self.unexpired & ~self.synthetic
        if not self.request.allow_future:
            mask &= ~self._upcoming()
        return mask

    def _upcoming(self) -> Array:
        rows, progress = self.hrm.rows, self.hrm.progress
        occurred_at = rows.occurred_at.view()[: self.size]
        mask: Array = occurred_at > self.clock
        if progress.clock_went_back or progress.stored_at > self._now:
            # What a fast clock recorded has happened all the same.
            ts = rows.ts.view()[: self.size]
            mask &= (ts <= self._now) | (occurred_at > ts)
        return mask

    @cached_property
    def admitted(self) -> Array:
        """What the read may return."""
        gated = self.facts | self.imagined if self.admits_synthetic else self.facts
        return self.filtered(gated)

    @cached_property
    def recallable(self) -> Array:
        """`admitted`, less what has faded."""
        fading = self.flagged(FADES)
        if self.request.include_faded or not fading.any():
            return self.admitted
        old = self.hrm.rows.occurred_at.view()[: self.size] <= self.clock - spacetime.FADED_AGE
        mask: Array = self.admitted & ~(fading & old)
        return mask

    def filtered(self, mask: Array) -> Array:
        return filters.narrowed(mask, self.hrm, self.request)

    @cached_property
    def strays(self) -> Array:
        """Strays within the cut. They have no time but the log's."""
        mask: Array = self.hrm.strays.seq.view() <= self.seq
        if self.as_of is not None:
            mask &= self.hrm.strays.stored_at.view() <= self.as_of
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
        """The first rows of strengthened memories, sorted, with each one's summed gain."""
        journal = self.hrm.journal
        entries = journal.of_kind(events.Strengthen, self.entries)
        key = entries.tobytes().rstrip(b"\0")
        if self.hrm.caches.get("gains", (None,))[0] != key:
            owners, origins = journal.citations(entries)
            distinct, groups = np.unique(np.append(origins, OPEN), return_inverse=True)
            gains = np.bincount(groups, np.append(journal.gain.view()[owners], 0))
            self.hrm.caches["gains"] = key, (distinct, gains)
        return cast(tuple[Array, Array], self.hrm.caches["gains"][1])

    def mass(self, rows: Array) -> Array:
        importance, arousal = self.hrm.rows.importance.view(), self.hrm.rows.arousal.view()
        return spacetime.mass(importance[rows], arousal[rows], self.strength(rows))

    def row_of(self, memory_id: str) -> int | None:
        """The memory's last row within the cut."""
        chain = self.hrm.rows.chain(memory_id)
        return next((row for row in chain if row < self.size and self.happened[row]), None)

    def without_vectors(self, mask: Array) -> tuple[int, Array]:
        """How many of these rows wait for vectors, and the rows whose text the model refused."""
        lacking = np.flatnonzero(mask & (self.hrm.passages.count.view()[: self.size] == 0))
        refused = lacking[self.hrm.announced.view()[lacking] != 0]
        return len(lacking) - len(refused), refused


def _last_seq_by(hrm: Hrm, moment: int) -> int:
    last = 0
    for table in (hrm.rows, hrm.strays, hrm.journal):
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
