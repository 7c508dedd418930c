"""One search: a masked scan for candidates, a cut to a shortlist, and a rerank in context.

Every statistic comes from the facts that the view can see, so a search of the past ranks as a store
that had only that past would, and no synthetic row moves a fact's score.
"""

import numpy as np
from msgspec import Struct

from reverie_engine.embedding.vectors import QueryVector
from reverie_engine.hrm import extracts, spacetime
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.view import View
from reverie_engine.ranking import repeats, signals, turns, weights
from reverie_engine.ranking.scan import Scan, distinct

SHORTLIST = 56  # beyond k
_REPEATS_KEPT = 2
_LEADS = 24  # the best candidates, whose neighbouring turns join the shortlist


class Query(Struct, frozen=True):
    text: str
    k: int = 10
    recency: float = 1.0  # λ
    harmonic: float = 0.0  # ρ
    min_similarity: float | None = None


class Ranking:
    """A shortlist with its scores, and each part of them."""

    def __init__(self, search: "Search", rows: Array, found: Array, similarity: Array):
        self.rows, self.signals, self.similarity = rows, found, similarity
        self.evidence = signals.evidence(found)
        self.mass_gain, self.recency_gain = search.gains(rows)
        self.harmonic = np.zeros(len(rows))
        if rho := search.query.harmonic:
            occurred_at = search.view.hrm.rows.occurred_at.view()[rows]
            self.harmonic = rho * spacetime.psi(search.view.clock, occurred_at)
        self.score(np.zeros(len(rows)))

    def score(self, verdicts: Array) -> None:
        """`verdicts` is what a cross-encoder adds to each row's evidence."""
        self.verdicts, self.relevance = verdicts, _relevance(self.evidence + verdicts)
        self.scores = self.relevance * self.mass_gain * self.recency_gain + self.harmonic

    def explain(self, index: int) -> dict[str, float]:
        """Parts that add up to the score. Signals share the rise above the base in proportion."""
        base, relevance = float(_relevance(np.zeros(1))[0]), self.relevance[index]
        per_point = (relevance - base) / (self.evidence[index] + self.verdicts[index] or 1)
        shares = {"base": base} | {
            name: per_point * weight * value
            for name, weight in weights.WEIGHTS.items()
            if (value := float(self.signals[name][index]))
        }
        if self.verdicts[index]:
            shares["rerank"] = per_point * self.verdicts[index]
        shares["mass"] = relevance * (self.mass_gain[index] - 1)
        shares["recency"] = relevance * self.mass_gain[index] * (self.recency_gain[index] - 1)
        shares["harmonic"] = self.harmonic[index]
        return {name: float(share) for name, share in shares.items()}


class Search:
    """Construction does all that needs no query vector, so it can overlap with embedding."""

    def __init__(self, view: View, query: Query, scan: Scan | None = None) -> None:
        self.view, self.query = view, query
        self.scan = scan or Scan(view, query.text)
        self._signals = signals.Signals(self.scan)
        self.repeats: dict[int, frozenset[int]] = {}  # for a candidate, all those that say the same
        self.turn_of: dict[int, int] = {}  # for an extracted fact, the row that it is shown as

    def rank(self, vector: QueryVector | None) -> Ranking:
        """With no vector, only keywords find rows."""
        scan, floor = self.scan, self.query.min_similarity
        if vector is not None:
            scan.aim(vector)
        pool = scan.candidates()
        meaning, similarity = scan.closeness(pool)
        own = self._signals.own(pool, meaning)
        rough = _relevance(signals.evidence(own)) * np.multiply(*self.gains(pool))
        eligible = self._few_of_each(pool, rough)
        if floor is not None:
            eligible &= (similarity >= floor) | scan.has_exact_term(pool)
        shortlist = self._with_neighbours(self._cut(pool[eligible], rough[eligible]))
        if floor is not None:
            close = scan.closeness(shortlist)[1] >= floor
            shortlist = shortlist[close | scan.has_exact_term(shortlist)]
        self._pool = pool, own["meaning"].copy()
        self.pool, self.pool_similarity = pool, similarity
        return self.rerank(self._with_successors(shortlist))

    def rerank(self, rows: Array) -> Ranking:
        """After `rank`, scores any rows in their context."""
        return Ranking(self, rows, *self._signals.in_context(rows, *self._pool))

    def ordered(self, ranking: Ranking, scores: Array | None = None) -> list[int]:
        """Indexes into the ranking, by score, then newer `occurred_at`, then id."""
        rows = self.view.hrm.rows
        scores = -(ranking.scores if scores is None else scores)
        times = -rows.occurred_at.view()[ranking.rows]
        order = np.lexsort((times, scores))
        if ((np.diff(scores[order]) == 0) & (np.diff(times[order]) == 0)).any():
            ids = np.array([rows.record(row).memory_id for row in ranking.rows.tolist()], object)
            order = np.lexsort((np.argsort(np.argsort(ids)), times, scores))
        return order.tolist()

    def gains(self, rows: Array) -> tuple[Array, Array]:
        """The factors by which mass and recency raise these rows' relevance."""
        table, mass = self.view.hrm.rows, self.view.mass(rows)
        age = self.view.clock - table.occurred_at.view().take(rows)
        recency = spacetime.recency(age, mass, table.arousal.view().take(rows), self.query.recency)
        return 1 + weights.MASS_GAIN * mass / (1 + mass), 1 + weights.RECENCY_GAIN * recency

    def _few_of_each(self, rows: Array, scores: Array) -> Array:
        """A mask that leaves of each set of repeats the newest, and the best few for context."""
        kept = np.ones(len(rows), bool)
        for group in repeats.groups(self.view, rows):
            places, members = np.array(group), rows[group].tolist()
            self.repeats |= dict.fromkeys(members, frozenset(members))
            times = self.view.hrm.rows.occurred_at.view()[members]
            kept[places[np.lexsort((-places, -times, -scores[places]))[_REPEATS_KEPT:]]] = False
            kept[places[np.lexsort((places, times))[-1]]] = True
        return kept

    def _with_successors(self, rows: Array) -> Array:
        """A successor, or the turn behind an extracted fact, may share nothing with the query."""
        view = self.view
        for row in rows[view.extracted[rows]].tolist() if len(view.hrm.lineage) else ():
            turn = view.row_of(extracts.last_source(view.hrm, row) or "")
            if turn is not None and view.recallable[turn] and not view.extracted[turn]:
                self.turn_of[row] = turn
        if self.turn_of:
            rows = distinct(np.append(rows, [*self.turn_of.values()]).astype(rows.dtype))
        if not self.view.has_successors:
            return rows
        found = self.view.with_successors(rows.tolist(), self.view.recallable)
        return np.array(sorted(found), rows.dtype)

    def _cut(self, rows: Array, scores: Array) -> Array:
        """The best rows, best first."""
        size = self.query.k + SHORTLIST
        if len(rows) > size:
            good = scores >= np.partition(scores, -size)[-size]
            rows, scores = rows[good], scores[good]
        return rows[np.lexsort((-self.view.hrm.rows.occurred_at.view()[rows], -scores))[:size]]

    def _with_neighbours(self, rows: Array) -> Array:
        """An answer often shares no word with the query: only the turn before it does."""
        nearby = turns.around(self.view.hrm, rows[:_LEADS], self.view.facts)
        joining = nearby[:, turns.REACH - 1 : turns.REACH + 3].ravel()
        joining = joining[(joining >= 0) & self.view.recallable[joining]]
        return distinct(np.concatenate([rows, joining]))


def _relevance(evidence: Array) -> Array:
    return 1 / (1 + np.exp((weights.MIDPOINT - evidence) / weights.SPREAD))
