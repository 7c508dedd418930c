"""The keyword and tag index: for each term, the rows that hold it and how often.

It is a run of segments, each over a later range of rows and sorted by term. New rows make a new
segment, and neighbours of similar size merge, so a write never rewrites the whole index.
"""

from array import array
from itertools import pairwise

import numpy as np

from reverie.hrm.columns import Array, Column, Table
from reverie.hrm.rows import TAGGED, Rows
from reverie.terms import packed_terms, tag_term

_MERGE_WIDTH = 8
_MAX_SEGMENT = 1_500_000  # postings; a larger merge would stall reads


class Postings(Table):
    def __init__(self) -> None:
        self.length = Column("i")  # for each indexed row: its number of keywords
        self.segment_end = Column("q")  # into `term`
        self.term = Column("q")
        self.term_end = Column("q")  # into `row` and `count`
        self.row = Column("i")
        self.count = Column("B")

    def settle(self, rows: Rows) -> None:
        """Indexes the rows that are not indexed yet."""
        new = range(len(self.length), len(rows))
        if not new:
            return
        packed = [packed_terms(rows.content(row)) for row in new]
        self.length.extend(np.fromiter(map(len, packed), np.int64) // 8)
        for offset in np.flatnonzero(rows.flags.view()[new.start :] & TAGGED).tolist():
            packed[offset] += array("q", map(tag_term, rows.record(new[offset]).tags)).tobytes()
        terms = np.frombuffer(b"".join(packed), np.int64)
        if len(terms):
            owners = np.repeat(new, np.fromiter(map(len, packed), np.int64) // 8)
            self._add_segment(terms, owners)
            while self._should_merge():
                self._merge_last()

    def rows_with(self, term: int) -> Array:
        """The rows that hold the term, in order."""
        terms, found = self.term.view(), [np.empty(0, np.int32)]
        for start, end in pairwise([0, *self.segment_end.values]):
            index = start + int(np.searchsorted(terms[start:end], term))
            if index < end and terms[index] == term:
                found.append(self.row.view()[self._start(index) : self._start(index + 1)])
        return np.concatenate(found)

    def _start(self, term_index: int) -> int:
        return int(self.term_end.values[term_index - 1]) if term_index else 0

    def _add_segment(self, terms: Array, owners: Array) -> None:
        distinct, ranks = np.unique(terms, return_inverse=True)
        pairs, counts = np.unique(ranks << 32 | owners, return_counts=True)
        self.term.extend(distinct)
        self.term_end.extend(len(self.row) + np.cumsum(np.bincount(pairs >> 32)))
        self.row.extend(pairs & 0xFFFFFFFF)
        self.count.extend(np.minimum(counts, 255))
        self.segment_end.append(len(self.term))

    def _last_bounds(self) -> list[int]:
        return [0, *self.segment_end.values[-_MERGE_WIDTH - 1 :]][-_MERGE_WIDTH - 1 :]

    def _should_merge(self) -> bool:
        if len(self.segment_end) < _MERGE_WIDTH:
            return False
        first, second, *_, end = map(self._start, self._last_bounds())
        return second - first <= end - second and end - first <= _MAX_SEGMENT

    def _merge_last(self) -> None:
        first_term = self._last_bounds()[0]
        base = self._start(first_term)
        order = np.argsort(self.term.view()[first_term:], kind="stable")
        terms = self.term.view()[first_term:][order]
        sizes = np.diff(self.term_end.view()[first_term:], prepend=base)[order]
        ends = np.cumsum(sizes)
        moves = self.term_end.view()[first_term:][order] - ends
        sources = np.repeat(moves, sizes) + np.arange(ends[-1])
        last_of_term = np.append(terms[1:] != terms[:-1], True)
        self.row.replace_from(base, self.row.view()[sources])
        self.count.replace_from(base, self.count.view()[sources])
        self.term.replace_from(first_term, terms[last_of_term])
        self.term_end.replace_from(first_term, base + ends[last_of_term])
        self.segment_end.replace_from(
            len(self.segment_end) - _MERGE_WIDTH, np.array([len(self.term)])
        )
