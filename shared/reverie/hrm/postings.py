"""The keyword and tag index: for each term, the rows that hold it and how often.

It is a run of segments, each over a later range of rows and sorted by term. New rows make a new
segment, and neighbours of similar size merge, so a write never rewrites the whole index.
"""

from array import array
from itertools import pairwise

import numpy as np

from reverie.hrm.columns import Array, Column, Table
from reverie.hrm.rows import ASSISTANT_NAMES, TAGGED, Rows
from reverie.terms import TRAITS, is_trait, packed_terms, tag_term, terms_of

_ROLES = ASSISTANT_NAMES | {"user", "human", "system", "tool"}  # sources that are not names
_MERGE_WIDTH = 8
_MAX_SEGMENT = 1_500_000  # postings; a larger merge would stall reads


class Postings(Table):
    def __init__(self) -> None:
        # For each indexed row.
        self.length = Column("i")  # its number of keywords
        self.traits = Column("B")
        self.speaker = Column("I")  # the low bits of its source's first keyword
        self.surname = Column("I")  # and of the last
        self.wording_end = Column("q")
        self.wording = Column("H")  # the low bits of each keyword, in the text's order
        # The segments.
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
        terms, offsets = _flattened([packed_terms(rows.content(row)) for row in new])
        marks = is_trait(terms)
        traits = np.zeros(len(new), np.uint8)
        marked, kinds = offsets[marks], terms[marks]
        for trait in TRAITS:
            traits[marked[kinds == trait]] |= trait
        terms, offsets = terms[~marks], offsets[~marks]
        lengths = np.bincount(offsets, minlength=len(new))
        self.traits.extend(traits)
        self.length.extend(lengths)
        self.wording_end.extend(len(self.wording) + np.cumsum(lengths))
        self.wording.extend(terms)
        self._add_speakers(rows, new.start)
        if len(tagged := np.flatnonzero(rows.flags.view()[new.start :] & TAGGED)):
            tags, owners = _flattened([_packed_tags(rows, new[offset]) for offset in tagged])
            terms, offsets = np.append(terms, tags), np.append(offsets, tagged[owners])
        if len(terms):
            self._add_segment(terms, new.start + offsets)
            while self._should_merge():
                self._merge_last()

    def _add_speakers(self, rows: Rows, start: int) -> None:
        sources = rows.source.view()[start:]
        _, firsts, groups = np.unique(sources, return_index=True, return_inverse=True)
        names = [rows.record(start + first).source or "" for first in firsts.tolist()]
        terms = [[] if name.lower() in _ROLES else terms_of(name) for name in names]
        self.speaker.extend(np.array([(own or [0])[0] for own in terms])[groups])
        self.surname.extend(np.array([(own or [0])[-1] for own in terms])[groups])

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


def _flattened(packed: list[bytes]) -> tuple[Array, Array]:
    """All the codes, and for each the index of the entry that it came from."""
    sizes = np.fromiter(map(len, packed), np.int64) // 8
    return np.frombuffer(b"".join(packed), np.int64), np.repeat(np.arange(len(packed)), sizes)


def _packed_tags(rows: Rows, row: int) -> bytes:
    return array("q", map(tag_term, rows.record(row).tags)).tobytes()
