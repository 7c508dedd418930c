"""A query against every row of a view: keyword scores for all, and the candidates by vector.

BM25 runs over the postings, and the query's sign bits are compared with every passage's. Both
only nominate rows, and keep ties, so the candidates do not depend on the order of the rows.
"""

import re

import numpy as np

from reverie.protocol.census import Census
from reverie.protocol.ids import code_of
from reverie_engine.embedding.vectors import QueryVector, unit
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.passages import pack_bits
from reverie_engine.hrm.tables import Cache
from reverie_engine.hrm.view import View
from reverie_engine.ranking import kernels, wording
from reverie_engine.text import dates
from reverie_engine.text.terms import keywords, terms_of

KEYWORD_CANDIDATES = 200
VECTOR_CANDIDATES = 1300  # sign bits only nominate, and these passages get their exact score
WIDENING = 250_000  # rows, beyond which both grow in proportion
SMALL_STORE = 4000  # with no more rows than this, every one is a candidate

_PHRASE_TERMS = 64
_CONSTANT = re.compile(r"\b(?:[A-Z]{5,}|[A-Za-z][a-z]+[A-Z][A-Za-z]+)\b")  # ENOENT, getUser
_IDENTIFIER = re.compile(r"[@/\\_]|\w\.\w\w|[a-z][-.:#]?\d|\d[-.:]\d")


class _Centre(Cache):
    """The last one, since most reads have the same facts and vectors as the one before."""

    facts: Array | None = None
    passages = 0
    centre = b""

    def of(self, view: View) -> bytes:
        passages = view.hrm.passages
        if self.facts is not view.facts or self.passages != len(passages.slot):
            self.centre = kernels.centre(view.facts, *passages.arrays()).tobytes()
            self.facts, self.passages = view.facts, len(passages.slot)
        return self.centre


class Scan:
    """Construction does all that needs no query vector, so it can overlap with embedding."""

    def __init__(self, view: View, query: str, *, alone: bool = True) -> None:
        """Unless it is `alone`, it waits to `score` by a census of several agents."""
        self.view, self.query = view, query
        view.hrm.settle()
        index = view.hrm.postings
        ordered = terms_of(query)
        self.number_of = {code: number for number, code in enumerate(dict.fromkeys(ordered))}
        self.terms = np.array(list(self.number_of), np.int64)
        self.phrase = np.array([self.number_of[code] for code in ordered[:_PHRASE_TERMS]], np.intp)
        self._indexed = -1
        self.size = int(np.count_nonzero(view.recallable))
        self.identifiers = np.array(self._identifiers(), np.intp)
        periods = dates.named_periods(query, view.clock, view.scope.zone)
        self.periods = np.array(periods, np.int64).reshape(-1, 2)
        self.axes: Array | None = None

        counted = kernels.census(self.spans, index.row.view(), index.length.view(), view.facts)
        self.census = Census(*counted[:2], counted[2].tolist(), view.hrm.cache(_Centre).of(view))
        if alone:
            self.score(self.census)

    def score(self, census: Census) -> None:
        """Gives each row its keyword score."""
        view, index = self.view, self.view.hrm.postings
        holders = np.array(census.holders, np.int64)
        self.rarity = np.log(1 + (census.documents - holders + 0.5) / (holders + 0.5))
        held = self.rarity * (holders > 0)
        self.shares = held / max(held.sum(), 1e-9)
        self.centre = np.frombuffer(census.centre, np.float32).copy()
        postings = index.row.view(), index.count.view(), index.length.view()[: view.size]
        mean_length = max(census.length, 1) / max(census.documents, 1)
        self.bm25 = kernels.bm25(self.spans, *postings, self.rarity, mean_length)
        self.best_bm25 = max(kernels.masked_max(self.bm25, view.facts), census.best_bm25)
        ceiling = max(self.rarity.sum(), 1e-9) * (kernels.BM25_SATURATION + 1)
        wanted = self._widened(KEYWORD_CANDIDATES)
        self.by_keyword = kernels.top_scored(self.bm25, view.recallable, wanted, ceiling)

    @property
    def full_bm25(self) -> float:
        # Without the floor, one stray word would count as a full match when nothing has more.
        return max(self.best_bm25, float(self.rarity.sum()) / 3, 1e-9)

    @property
    def spans(self) -> Array:
        """Where the terms' postings are. They can move while the query is being embedded."""
        index = self.view.hrm.postings
        if self._indexed != len(index.length):
            self._indexed = len(index.length)
            self._spans = kernels.term_spans(
                self.terms, index.segment_end.view(), index.term.view(), index.term_end.view()
            )
        return self._spans

    def aim(self, vector: QueryVector) -> None:
        plain, leaning = self.directions(vector)
        self.axes = np.stack([self.centre, unit(leaning - self.centre), plain])

    def directions(self, vector: QueryVector) -> tuple[Array, Array]:
        """The query's own, and one that leans towards the words that are rare here."""
        plain = unit(vector.pooled)
        if vector.parts is None:
            return plain, plain if vector.leaning is None else vector.leaning
        rarity = self.rarity.tolist()
        weights = [
            max((rarity[self.number_of[code]] for code in terms_of(word)), default=0)
            for word in vector.words
        ]
        return plain, unit(plain + unit(np.array(weights, np.float32) @ vector.parts))

    def candidates(self) -> Array:
        """Sorted rows that include the best by keyword, by meaning, and in each named period."""
        allowed = self.view.recallable
        if self.axes is None:
            return self.by_keyword
        if self.size <= SMALL_STORE:
            embedded = self.view.hrm.passages.count.view()[: len(allowed)] > 0
            return np.flatnonzero(allowed & (embedded | (self.bm25 > 0))).astype(np.int32)
        found = [self.by_keyword, self._nearest(allowed, self._widened(VECTOR_CANDIDATES))]
        if len(self.periods):
            occurred_at = self.view.hrm.rows.occurred_at.view()
            then = kernels.within(occurred_at, allowed, self.periods)
            found.append(self._nearest(then, KEYWORD_CANDIDATES))
        return distinct(np.concatenate(found))

    def closeness(self, rows: Array) -> tuple[Array, Array]:
        """As `kernels.closeness`."""
        if self.axes is None:
            return np.full(len(rows), np.nan), np.full(len(rows), np.nan)
        return kernels.closeness(rows, *self.view.hrm.passages.arrays(), self.axes)

    def has_exact_term(self, rows: Array) -> Array:
        """Whether each row has one of the query's codes, which a model may know nothing of."""
        named = (terms_of(word)[:1] for word in _CONSTANT.findall(self.query))
        numbers = [*self.identifiers, *(self.number_of.get(own[0], -1) for own in named if own)]
        spans = self.spans[[number for number in numbers if number >= 0]]
        holders = self.view.hrm.postings.row.view()
        return wording.holding(rows, spans, holders, np.ones(len(spans))) > 0

    def _widened(self, count: int) -> int:
        return max(count, count * self.size // WIDENING)

    def _nearest(self, allowed: Array, wanted: int) -> Array:
        assert self.axes is not None
        passages, query = self.view.hrm.passages, self.axes[1]
        # A typical component of a unit vector is 1/√D.
        levels = np.minimum(np.abs(query) * (1.6 * len(query) ** 0.5) + 0.5, 3).astype(np.uint8)
        planes = pack_bits(np.stack([query > 0, levels & 1 > 0, levels & 2 > 0]))
        # As tuples, their length is known when the kernel is compiled, and its loop is unrolled.
        signs, low, high = (tuple(plane) for plane in planes)
        return kernels.nearest_by_signs(
            passages.sign_matrix(), passages.row.view(), allowed, signs, low, high, wanted
        )

    def _identifiers(self) -> list[int]:
        """The numbers of the terms that look like a code, an address or a path."""
        if not _IDENTIFIER.search(self.query.lower()):
            return []
        codes = {code_of(word) for word in keywords(self.query) if _IDENTIFIER.search(word)}
        return [number for code, number in self.number_of.items() if code in codes]


def distinct(rows: Array) -> Array:
    """The rows, sorted and once each. `np.unique` takes three times as long."""
    rows = np.sort(rows)
    return rows[np.concatenate([[True], rows[1:] != rows[:-1]])] if len(rows) else rows


def pooled(censuses: list[Census]) -> Census:
    """The census of several agents' facts, as if they were one agent's."""
    sizes = np.array([one.documents for one in censuses])
    centres = np.array([np.frombuffer(one.centre, np.float32) for one in censuses])
    centre = sizes @ centres / max(sizes.sum(), 1)
    holders = [sum(counts) for counts in zip(*(one.holders for one in censuses), strict=True)]
    length = sum(one.length for one in censuses)
    return Census(int(sizes.sum()), length, holders, centre.astype(np.float32).tobytes())
