"""The keyword and tag index: for each term, the rows that hold it and how often.

It is a run of segments, each over a later range of rows and sorted by term. New rows make a new
segment, and neighbours of similar size merge, so a write never rewrites the whole index.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from msgspec import Struct

from reverie.hrm.columns import Array, Column, Table
from reverie.hrm.rows import ASSISTANT_NAMES, TAGGED, Rows
from reverie.terms import is_trait, packed_terms, tag_term, terms_of

_ROLES = ASSISTANT_NAMES | {"user", "human", "system", "tool"}  # sources that are not names
_BATCH_ROWS, _BATCH_BYTES = 8192, 2 << 20
_MERGE_WIDTH = 8
_MAX_SEGMENT = 1_500_000  # postings; a larger merge would stall reads


class Batch(Struct):
    """Consecutive rows, as the index needs them."""

    texts: list[bytes]
    tags: dict[int, list[str]]  # by offset, for those that have any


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

    @classmethod
    def of(cls, batch: Batch) -> "Postings":
        """The index of a batch alone, apart from speakers."""
        part = cls()
        terms, owners = _flattened([packed_terms(text.decode()) for text in batch.texts])
        marks = is_trait(terms)
        traits = np.zeros(len(batch.texts), np.uint8)
        np.bitwise_or.at(traits, owners[marks], terms[marks].astype(np.uint8))
        terms, owners = terms[~marks], owners[~marks]
        lengths = np.bincount(owners, minlength=len(batch.texts))
        part.traits.extend(traits)
        part.length.extend(lengths)
        part.wording.extend(terms)
        if batch.tags:
            tags, tagged = _flattened([*map(_packed_tags, batch.tags.values())])
            terms, owners = (
                np.append(terms, tags),
                np.append(owners, np.array([*batch.tags])[tagged]),
            )
        distinct, ranks = np.unique(terms, return_inverse=True)
        pairs, counts = np.unique(ranks << 32 | owners, return_counts=True)
        part.term.extend(distinct)
        part.term_end.extend(np.cumsum(np.bincount(pairs >> 32)))
        part.row.extend(pairs & 0xFFFFFFFF)
        part.count.extend(np.minimum(counts, 255))
        return part

    def behind(self, rows: Rows) -> int:
        """How many rows are not indexed yet."""
        return len(rows) - len(self.length)

    def settle(self, rows: Rows) -> None:
        while self.behind(rows):
            self.step(rows)

    def step(self, rows: Rows) -> None:
        self.extend(Postings.of(self.next_batch(rows)), rows)

    def next_batch(self, rows: Rows) -> Batch:
        start = len(self.length)
        texts = rows.texts.take(rows.text.view()[start : start + _BATCH_ROWS], _BATCH_BYTES)
        tagged = np.flatnonzero(rows.flags.view()[start : start + len(texts)] & TAGGED).tolist()
        return Batch(texts, {offset: rows.record(start + offset).tags for offset in tagged})

    def extend(self, part: "Postings", rows: Rows) -> None:
        """Takes in the index of the next batch."""
        start = len(self.length)
        self._add_speakers(rows, start, start + len(part.length))
        self.wording_end.extend(len(self.wording) + np.cumsum(part.length.view()))
        self.term_end.extend(len(self.row) + part.term_end.view())
        self.row.extend(start + part.row.view())
        for name in ("length", "traits", "wording", "term", "count"):
            getattr(self, name).extend(getattr(part, name).view())
        if len(part.term):
            self.segment_end.append(len(self.term))
            while self._should_merge():
                self._merge_last()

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


def _packed_tags(tags: list[str]) -> bytes:
    return array("q", map(tag_term, tags)).tobytes()
