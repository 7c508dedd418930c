"""An HRM as bytes: the body of a snapshot, and a `.hrm` file."""

from collections.abc import Iterator
from functools import partial
from typing import IO

import msgspec
import numpy as np
from msgspec import Struct

from reverie.protocol.errors import Damaged
from reverie.protocol.events import MAX_DIMENSIONS
from reverie.protocol.vectors import Space
from reverie_engine.hrm.columns import Array, Blobs, Column, KeyIndex, Table
from reverie_engine.hrm.fold import FOLD_VERSION
from reverie_engine.hrm.rows import NO_ROW, OPEN
from reverie_engine.hrm.tables import Hrm, Progress
from reverie_engine.storage import packing


class _About(Struct):
    agent: str
    space: Space
    fold_version: int
    progress: Progress
    clock: int
    log_seq: int


def encode(hrm: Hrm, clock: int, log_seq: int) -> Iterator[bytes]:
    """The bytes, with no trace of erased text. `clock` is the "now" of reads on the file."""
    if hrm.holds_erased():
        hrm = hrm.rebuilt()
    hrm.settle()
    about = _About(hrm.agent, hrm.space, FOLD_VERSION, hrm.progress, clock, log_seq)
    return packing.pack(about, hrm)


class HrmDecoder(packing.Unpacker):
    """Feed it bytes, then call `finish`. Either raises `Damaged`."""

    hrm: Hrm
    clock: int
    log_seq: int

    def __init__(self, expected: tuple[str, int] | None = None) -> None:
        super().__init__(self._make)
        self._expected = expected  # the agent and the log position that a manifest names

    def _make(self, data: bytes) -> Hrm:
        about = msgspec.json.decode(data, type=_About)
        if not 0 < about.space.dimensions <= MAX_DIMENSIONS:
            raise ValueError("impossible vector size")
        if self._expected not in (None, (about.agent, about.log_seq)):
            raise Damaged("its manifest does not match its body")
        self.hrm, self.clock = Hrm(about.agent, about.space), about.clock
        self.hrm.progress, self.log_seq = about.progress, about.log_seq
        self._fold_version = about.fold_version
        return self.hrm

    def finish(self) -> None:
        super().finish()
        if not _sound(self.hrm):
            raise Damaged("its columns do not fit together")
        if self._fold_version != FOLD_VERSION:  # its rows hold, but its indexes may not
            self.hrm = self.hrm.rebuilt()


def read(file: IO[bytes], name: str) -> HrmDecoder:
    decoder = HrmDecoder()
    try:
        for data in iter(partial(file.read, 1 << 20), b""):
            decoder.feed(data)
        decoder.finish()
    except Damaged as error:
        raise Damaged(f"cannot read {name}: {error}") from None
    return decoder


def _sound(hrm: Hrm) -> bool:
    """Whether every index is in range. The compiled scans do not check as they go."""
    rows, passages, postings = hrm.rows, hrm.passages, hrm.postings
    size, slots = len(rows), len(passages.scale)
    per_row = [part for part in vars(rows).values() if isinstance(part, Column)]
    per_row.remove(rows.digest)
    per_row += [passages.first, passages.count, postings.length, hrm.announced]
    per_row += [rows.records.ends, rows.event_ids.ends, postings.wording_end]
    per_row += [postings.traits, postings.speaker, postings.surname]
    lengths = [
        *((column, size) for column in per_row),
        (rows.digest, 2 * size),
        (rows.restored.was_ts, len(rows.restored.row)),
        (passages.slot, len(passages.row)),
        (passages.signs, len(passages.row) * passages.words),
        (passages.codes, slots * passages.dimensions),
        (postings.term_end, len(postings.term)),
        (postings.count, len(postings.row)),
        *((own.origin, len(own)) for own in (hrm.lineage, hrm.superseded, hrm.journal.cites)),
    ]
    if any(len(column) != length for column, length in lengths):
        return False
    numbers, counts = np.arange(size), passages.count.view().astype(np.int64)
    following = rows.following.view()
    return (
        _within(rows.previous.view(), NO_ROW, numbers)
        and _within(rows.twin.view(), NO_ROW, numbers)
        and _within(rows.origin.view(), 0, numbers + 1)
        and _within(following[following != OPEN], 0, size)
        and _within(rows.text.view(), 0, len(rows.texts.ends))
        and _within(rows.by_memory.value.view(), 0, size)
        and _within(hrm.lineage.owner.view(), 0, size)
        and _within(hrm.lineage.origin.view(), NO_ROW, size)
        and _within(hrm.superseded.owner.view(), 0, size)
        and _within(hrm.superseded.origin.view(), 0, size)
        and _within(hrm.journal.cites.origin.view(), NO_ROW, size)
        and _within(hrm.journal.cites.owner.view(), 0, len(hrm.journal))
        and _within(rows.arousal.view(), 0, 1.01)
        and _within(passages.first.view(), 0, len(passages.row) + 1 - counts)
        and _within(passages.row.view(), 0, size)
        and _within(passages.slot.view(), 0, slots)
        and _within(postings.row.view(), 0, size)
        and _within(postings.length.view(), 0, 2**31)
        and _within(postings.count.view(), 1, 256)
        and _rises_to(postings.segment_end, len(postings.term))
        and _rises_to(postings.wording_end, len(postings.wording))
        and _rises_to(postings.term_end, len(postings.row))
        and _parts_agree(hrm)
    )


def _parts_agree(table: Table) -> bool:
    if isinstance(table, Blobs):
        return _rises_to(table.ends, len(table.data))
    if isinstance(table, KeyIndex):
        return len(table.high) == len(table.low) == len(table.value)
    return all(_parts_agree(part) for part in vars(table).values() if isinstance(part, Table))


def _within(values: Array, low: float, high: float | Array) -> bool:
    return bool((values >= low).all() and (values < high).all())


def _rises_to(ends: Column, total: int) -> bool:
    return bool((np.diff(ends.view(), prepend=0, append=total) >= 0).all())
