"""The keyword and tag index: for each term, the rows that hold it and how often.

It is a run of segments, each over a later range of rows. New rows make a new segment, and
neighbours of similar size merge, so a write never rewrites the whole index. Invariants:
- Within a segment the terms are sorted and distinct, and each term's rows are sorted.
- The postings of the term at index i are `row` and `count` from `term_end[i - 1]` to `term_end[i]`.
- The indexed rows are a prefix of the table, and none is ever taken out: a read masks them.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from reverie_engine.hrm.columns import Array, Column, Table
from reverie_engine.hrm.rows import ASSISTANT_NAMES, TAGGED, Rows
from reverie_engine.text.terms import is_trait, packed_terms, tag_term, terms_of

_ROLES = ASSISTANT_NAMES | {"user", "human", "system", "tool"}  # sources that are not names
_BATCH_ROWS, _BATCH_BYTES = 8192, 2 << 20
_MERGE_WIDTH = 8
_MAX_SEGMENT = 1_500_000  # postings; a larger merge would stall reads


class Postings(Table):
    name = "postings"

    def __init__(self) -> None:
        # For each indexed row.
        self.length = Column("i", "length")  # its number of keywords
        self.traits = Column("B", "traits")
        self.speaker = Column("I", "speaker")  # the low bits of its source's first keyword
        self.surname = Column("I", "surname")  # and of the last
        self.wording_end = Column("q", "wording_end")
        self.wording = Column("H", "wording")  # the low bits of each keyword, in the text's order
        # The segments.
        self.segment_end = Column("q", "segment_end")  # into `term`
        self.term = Column("q", "term")
        self.term_end = Column("q", "term_end")  # into `row` and `count`
        self.row = Column("i", "row")
        self.count = Column("B", "count")

    def behind(self, rows: Rows) -> int:
        """How many rows are not indexed yet."""
        return len(rows) - len(self.length)

    def settle(self, rows: Rows) -> None:
        while self.behind(rows):
            self.step(rows)

    def step(self, rows: Rows) -> None:
        """Indexes the next batch of rows, as one new segment."""
        start = len(self.length)
        texts = rows.texts.take(rows.text.view()[start : start + _BATCH_ROWS], _BATCH_BYTES)
        terms, owners = self._add_wording([packed_terms(text.decode()) for text in texts])
        self._add_speakers(rows, start, start + len(texts))
        tagged = np.flatnonzero(rows.flags.view()[start : start + len(texts)] & TAGGED)
        if len(tagged):
            tags = [_packed_tags(rows.record(start + offset).tags) for offset in tagged.tolist()]
            tag_terms, places = _flattened(tags)
            terms, owners = np.append(terms, tag_terms), np.append(owners, tagged[places])
        if len(terms):
            self._add_segment(terms, start + owners)
        while self._should_merge():
            self._merge_last()

    def _add_wording(self, packed: list[bytes]) -> tuple[Array, Array]:
        """Each keyword of the texts, and the index of its text. Their traits are set apart."""
        terms, owners = _flattened(packed)
        marks = is_trait(terms)
        traits = np.zeros(len(packed), np.uint8)
        np.bitwise_or.at(traits, owners[marks], terms[marks].astype(np.uint8))
        self.traits.extend(traits)
        terms, owners = terms[~marks], owners[~marks]
        lengths = np.bincount(owners, minlength=len(packed))
        self.length.extend(lengths)
        self.wording_end.extend(len(self.wording) + np.cumsum(lengths))
        self.wording.extend(terms)
        return terms, owners

    def _add_segment(self, terms: Array, rows: Array) -> None:
        distinct, ranks = np.unique(terms, return_inverse=True)
        # With the term's rank above the row in one integer, one sort orders and counts the pairs.
        pairs, counts = np.unique(ranks << 32 | rows, return_counts=True)
        self.term.extend(distinct)
        self.term_end.extend(len(self.row) + np.cumsum(np.bincount(pairs >> 32)))
        self.row.extend(pairs & 0xFFFFFFFF)
        self.count.extend(np.minimum(counts, 255))
        self.segment_end.append(len(self.term))

    def _add_speakers(self, rows: Rows, start: int, end: int) -> None:
        sources = rows.source.view()[start:end]
        _, firsts, groups = np.unique(sources, return_index=True, return_inverse=True)
        names = [rows.record(start + first).source or "" for first in firsts.tolist()]
        terms = [[] if name.lower() in _ROLES else terms_of(name) for name in names]
        self.speaker.extend(np.array([(own or [0])[0] for own in terms])[groups])
        self.surname.extend(np.array([(own or [0])[-1] for own in terms])[groups])

    def runs_with(self, term: int) -> Iterator[Array]:
        """The rows that hold the term, in sorted runs. The newest run comes first."""
        terms = self.term.values
        for end, start in pairwise([*reversed(self.segment_end.values), 0]):
            index = bisect_left(terms, term, start, end)
            if index < end and terms[index] == term:
                yield self.row.view()[self._start(index) : self._start(index + 1)]

    def _start(self, term_index: int) -> int:
        return int(self.term_end.values[term_index - 1]) if term_index else 0

    def _last_bounds(self) -> list[int]:
        return [0, *self.segment_end.values[-_MERGE_WIDTH - 1 :]][-_MERGE_WIDTH - 1 :]

    def _should_merge(self) -> bool:
        if len(self.segment_end) < _MERGE_WIDTH:
            return False
        first, second, *_, end = map(self._start, self._last_bounds())
        return second - first <= end - second and end - first <= _MAX_SEGMENT

    def _merge_last(self) -> None:
        """Makes one segment of the last few, by moving each term's run of postings as a whole."""
        first_term = self._last_bounds()[0]
        first_posting = self._start(first_term)
        # A stable sort keeps a term's runs in the segments' order, so its rows stay sorted.
        order = np.argsort(self.term.view()[first_term:], kind="stable")
        terms = self.term.view()[first_term:][order]
        old_ends = self.term_end.view()[first_term:]
        sizes = np.diff(old_ends, prepend=first_posting)[order]
        new_ends = np.cumsum(sizes)
        # Where each new posting comes from: its own place, shifted by as much as its run moves.
        sources = np.arange(new_ends[-1]) + np.repeat(old_ends[order] - new_ends, sizes)
        self.row.replace_from(first_posting, self.row.view()[sources])
        self.count.replace_from(first_posting, self.count.view()[sources])
        last_of_term = np.append(terms[1:] != terms[:-1], True)
        self.term.replace_from(first_term, terms[last_of_term])
        self.term_end.replace_from(first_term, first_posting + new_ends[last_of_term])
        merged = len(self.segment_end) - _MERGE_WIDTH
        self.segment_end.replace_from(merged, np.array([len(self.term)]))


def _flattened(packed: list[bytes]) -> tuple[Array, Array]:
    """All the codes, and for each the index of the entry that it came from."""
    sizes = np.fromiter(map(len, packed), np.int64) // 8
    return np.frombuffer(b"".join(packed), np.int64), np.repeat(np.arange(len(packed)), sizes)


def _packed_tags(tags: list[str]) -> bytes:
    return array("q", map(tag_term, tags)).tobytes()
