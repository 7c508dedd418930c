"""How the vectors that recall announced on T3_MEMORY get back into an HRM."""

from collections.abc import Iterable
from functools import cache

import msgspec

from reverie.protocol import t3
from reverie.protocol.vectors import Space, Vector
from reverie_engine.hrm.rows import NO_ROW, REMOVED, TOMBSTONE
from reverie_engine.hrm.tables import Hrm
from reverie_engine.messages import Message

_written = msgspec.json.Decoder(t3.MemoryWritten).decode
_forgotten = msgspec.json.Decoder(t3.MemoryForgotten).decode


def join(hrm: Hrm, messages: Iterable[Message]) -> list[int]:
    """Notes which rows are announced, and takes their vectors. Others' events change nothing.

    Returns the messages that should not exist, because they hold a version that was erased.
    """
    rows, row = hrm.rows, NO_ROW
    id_at = cache(lambda row: rows.record(row).memory_id)  # one row may have many announcements
    late: list[int] = []
    given: dict[int, list[Vector]] = {}
    for message in messages:
        is_version = message.subject.startswith("platform.t3_memory.written.")
        try:
            event = _written(message.data) if is_version else _forgotten(message.data)
        except (msgspec.DecodeError, ValueError, RecursionError):  # Worlds lists it as set aside
            continue
        if event.producer != t3.PRODUCER or not event.log_seq:
            continue
        row = rows.at_seq(event.log_seq, likely=row + 1)
        if row == NO_ROW or rows.flags.values[row] & REMOVED:
            if is_version and event.log_seq <= hrm.progress.last_erasure:
                late.append(message.seq)
        elif isinstance(event, t3.MemoryForgotten):
            if rows.flags.values[row] & TOMBSTONE and event.memory_id == id_at(row):
                hrm.announced.values[row] = True
        elif event.content == rows.content(row) and _fits(event, hrm.space):
            hrm.announced.values[row] = True
            if event.vectors:
                given.setdefault(row, event.vectors)
    hrm.take_vectors(given)
    return late


def _fits(event: t3.MemoryWritten, space: Space) -> bool:
    if event.vectors is None or not event.content:
        return False
    for vector in event.vectors:
        if len(vector.int8) != space.dimensions or not 0 <= vector.scale <= 1:
            return False
    return event.embedding_model == space.model and event.embedding_revision == space.revision
