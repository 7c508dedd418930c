"""Log messages that changed nothing: rejected events, duplicates, ignored kinds and stand-ins.

They are kept to be listed, and so that erasing a memory finds every copy of it.
"""

import re
from collections.abc import Collection

import msgspec
import numpy as np

from reverie.protocol.ids import code_of
from reverie_engine.hrm.columns import Array, Blobs, Column, Table
from reverie_engine.messages import Message

DUPLICATE, REJECTED, GONE, STAND_IN = range(4)

_MARKED_FIELDS = ("event_id", "memory_id", "content")
# A pattern and not a parser, because a rejected event may be broken JSON.
_FIELD = re.compile(rb'"(%s)"\s*:\s*("(?:[^"\\]|\\.)*+")' % "|".join(_MARKED_FIELDS).encode())


def mark(field: str, value: str) -> int:
    """What ties a skipped message to a memory: a hash of its event id, memory id or text."""
    return code_of(f"{field}={value}")


class Skipped(Table):
    name = "strays"

    def __init__(self) -> None:
        self.seq = Column("q", "seq")
        self.stored_at = Column("q", "stored_at")
        self.state = Column("B", "state")
        self.notes = Blobs("notes")
        self.mark = Column("q", "mark")
        self.marked = Column("i", "marked")  # for each mark, the index of its message

    def __len__(self) -> int:
        return len(self.seq)

    def add(self, message: Message, stored_at: int, kind: str, reason: str | None) -> None:
        """Records a rejected event, or with no reason one that is skipped without complaint."""
        marks = set()
        for field, quoted in _FIELD.findall(message.data)[:16]:
            try:
                marks.add(mark(field.decode(), msgspec.json.decode(quoted)))
            except (msgspec.DecodeError, ValueError):
                continue
        note = msgspec.json.encode((kind[:64], reason)) if reason else b""
        self._append(message.seq, stored_at, REJECTED if note else DUPLICATE, note, sorted(marks))

    def add_stand_in(self, seq: int, stored_at: int, event_id: str, memory_id: str) -> None:
        """It has no mark for its text, since erasing a memory that says the same must spare it."""
        marks = [mark("event_id", event_id), mark("memory_id", memory_id)]
        self._append(seq, stored_at, STAND_IN, b"", marks)

    def copy_from(self, other: "Skipped", chosen: Array | bool) -> None:
        """Takes over the other's chosen messages, apart from erased ones."""
        owners = other.marked.view()
        for index in np.flatnonzero(chosen & (other.state.view() != GONE)).tolist():
            start, end = np.searchsorted(owners, np.array([index, index + 1], owners.dtype))
            seq, stored_at = other.seq.values[index], other.stored_at.values[index]
            state, marks = other.state.values[index], other.mark.values[start:end]
            self._append(seq, stored_at, state, other.notes[index], marks)

    def kind_and_reason(self, index: int) -> tuple[str, str]:
        return msgspec.json.decode(self.notes[index], type=tuple[str, str])

    def with_marks(self, marks: Collection[int]) -> list[int]:
        """The messages, not yet erased, that have any of the marks."""
        if not len(self.mark):
            return []
        owners = np.unique(self.marked.view()[np.isin(self.mark.view(), list(marks))])
        return [index for index in owners.tolist() if self.state.values[index] != GONE]

    def _append(
        self, seq: int, stored_at: int, state: int, note: bytes, marks: Collection[int]
    ) -> None:
        for value in marks:
            self.mark.append(value)
            self.marked.append(len(self.seq))
        self.seq.append(seq)
        self.stored_at.append(stored_at)
        self.state.append(state)
        self.notes.add(note)
