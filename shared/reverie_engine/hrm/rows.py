"""The table of versions: one row for each accepted event that begins or ends one.

Invariants:
- Rows are in log order, so a cut by sequence is a prefix.
- A memory's rows form a chain through `previous` and `following`, along which `ts` never falls.
  A version lasts until the row that follows it.
- A row never changes, except to gain its `following` or to be erased or pruned.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from struct import Struct as Packer
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from reverie.protocol.ids import code_of, key_of
from reverie.protocol.times import NEVER
from reverie.protocol.vectors import Vector
from reverie_engine.hrm.columns import Blobs, Column, KeyIndex, Table
from reverie_engine.hrm.spacetime import FADED_IMPORTANCE

NO_ROW = -1
OPEN = 2**31 - 1  # the `following` of a memory's last row

# What the event was. A row with none of these is a remember.
REVISE = 1 << 0
FORGET = 1 << 1
ERASE = 1 << 2
# How it was given.
DATED = 1 << 3  # `occurred_at` was stated, not defaulted
GIVEN_VECTOR = 1 << 4
# What became of it.
ERASED = 1 << 5
# What its fields say, for scans that should not decode them.
SYNTHETIC = 1 << 6
FADES = 1 << 7
TAGGED = 1 << 8
HAS_METADATA = 1 << 9
ASKS = 1 << 10
BY_ASSISTANT = 1 << 11
MAY_CLASSIFY = 1 << 12  # it may name an entity in its metadata, or say what something is

_DESCRIBED = SYNTHETIC | FADES | TAGGED | HAS_METADATA | ASKS | BY_ASSISTANT | MAY_CLASSIFY
RESTORED = 1 << 13  # it brings an earlier version back
BLANK = 1 << 14  # pruned, but for its place in its chain
PRUNED = 1 << 15  # beside `ERASE` or `ERASED`: it was retention that did it

TOMBSTONE = FORGET | ERASE
REMOVED = ERASED | BLANK
NOT_A_VERSION = TOMBSTONE | REMOVED

_KINDS = ((BLANK, "blank"), (FORGET, "forget"), (REVISE, "revise"), (RESTORED, "restore"))
ASSISTANT_NAMES = frozenset({"assistant", "ai", "bot", "model"})
_QUESTION_MARKS = ("?", "？", "؟")


class Record(Struct, array_like=True, gc=False):
    """A version's fields, apart from its text and times."""

    memory_id: str
    importance: float = 0.5
    arousal: float = 0.0
    modality: str | None = None
    source: str | None = None
    conversation: str | None = None
    tags: list[str] = []
    metadata: dict[str, Any] = {}
    simulated: bool = False
    dreamed: bool = False
    derived_from: list[str] = []


class Entry(Struct, gc=False):
    """One row, whole."""

    event_id: str
    seq: int
    stored_at: int
    ts: int
    record: Record
    flags: int = 0
    content: str = ""
    occurred_at: int = 0
    expires_at: int = NEVER
    previous: int = NO_ROW  # the row that it ends; never one that is added along with it
    vectors: list[Vector] | None = None
    supersedes: Sequence[str] = ()  # the ids of memories that are in the table
    was_ts: int | None = None  # if it is `RESTORED`: the `ts` that the version first had


_encode_record = msgspec.json.Encoder(order="sorted").encode
_decode_record = msgspec.json.Decoder(Record).decode
_pack_times = Packer("<qqq").pack


@lru_cache(maxsize=4096)
def name_code(name: str | None) -> int:
    """A source or conversation as its column holds it; 0 for none."""
    return 0 if name is None else code_of(name)


class _Restored(Table):
    """The `was_ts` of the few rows that have one. It keeps a version's digest the same."""

    name = "restored"

    def __init__(self) -> None:
        self.row = Column("i", "row")
        self.was_ts = Column("q", "was_ts")


class Rows(Table):
    name = "rows"

    def __init__(self) -> None:
        self.seq = Column("q", "seq")
        self.stored_at = Column("q", "stored_at")
        self.ts = Column("q", "ts")
        self.occurred_at = Column("q", "occurred_at")
        self.expires_at = Column("q", "expires_at")
        self.flags = Column("H", "flags")
        self.importance = Column("f", "importance")
        self.arousal = Column("f", "arousal")
        self.source = Column("q", "source")
        self.conversation = Column("q", "conversation")
        self.previous = Column("i", "previous")
        self.following = Column("i", "following")
        self.origin = Column("i", "origin")  # the first row of the chain
        self.twin = Column("i", "twin")  # an earlier row with its text, to share vectors with
        self.text = Column("i", "text")  # an index into `texts`, which holds each text once
        self.digest = Column("Q", "digest")  # two for each row
        self.restored = _Restored()
        self.texts = Blobs("texts")
        self.records = Blobs("records")
        self.event_ids = Blobs("event_ids")
        self.by_memory = KeyIndex("by_memory")  # to the last row
        self.by_text = KeyIndex("by_text")  # to the first row

    def __len__(self) -> int:
        return len(self.seq.values)

    def add(self, entries: Sequence[Entry]) -> None:
        """Column by column, which costs half as much as row by row."""
        start, records = len(self), [entry.record for entry in entries]
        self.seq.append_all([entry.seq for entry in entries])
        self.stored_at.append_all([entry.stored_at for entry in entries])
        self.ts.append_all([entry.ts for entry in entries])
        self.occurred_at.append_all([entry.occurred_at for entry in entries])
        self.expires_at.append_all([entry.expires_at for entry in entries])
        self.flags.append_all([entry.flags | _described(entry) for entry in entries])
        self.previous.append_all([entry.previous for entry in entries])
        self.following.append_all([OPEN] * len(entries))
        self.event_ids.add(*[entry.event_id.encode() for entry in entries])
        self.importance.append_all([record.importance for record in records])
        self.arousal.append_all([record.arousal for record in records])
        self.source.append_all([name_code(record.source) for record in records])
        self.conversation.append_all([name_code(record.conversation) for record in records])
        origins, encoded, texts, digests = [], [], [], []
        for row, entry in enumerate(entries, start):
            text = entry.content.encode()
            text_key = key_of(text)
            texts.append((text, text_key))
            encoded.append(_encode_record(entry.record))
            ts = entry.ts
            if entry.was_ts is not None:
                ts = entry.was_ts
                self.restored.row.append(row)
                self.restored.was_ts.append(ts)
            times = _pack_times(ts, entry.occurred_at, entry.expires_at)
            digests.append(key_of(times + text_key + encoded[-1]))
            self.by_memory.put(key_of(entry.record.memory_id.encode()), row)
            if entry.previous == NO_ROW:
                origins.append(row)
            else:
                origins.append(self.origin.values[entry.previous])
                self.following.values[entry.previous] = row
        self.origin.append_all(origins)
        self.digest.extend_bytes(b"".join(digests))
        self.records.add(*encoded)
        self._add_texts(start, texts)

    def _add_texts(self, start: int, texts: list[tuple[bytes, bytes]]) -> None:
        self.text.append_all([0] * len(texts))
        self.twin.append_all([NO_ROW] * len(texts))
        indexes, known, new = self.text.values, len(self.texts), list[bytes]()
        for row, (text, key) in enumerate(texts, start):
            if (first := self.by_text.get(key)) is None:
                self.by_text.put(key, row)
                indexes[row] = known + len(new)
                new.append(text)
            else:
                indexes[row] = indexes[first]
                self.twin.values[row] = self._twin(row, first)
        self.texts.add(*new)

    def _twin(self, row: int, first: int) -> int:
        flags, previous = self.flags.values, self.previous.values[row]
        revised = flags[row] & REVISE and previous != NO_ROW
        if revised and self.text.values[previous] == self.text.values[row]:
            return int(previous)
        # A caller's own vector speaks only for the memory that it came with.
        return NO_ROW if flags[first] & GIVEN_VECTOR else first

    def accepted(self) -> list[int]:
        """The rows of memories, as against erasures, that are not erased."""
        return np.flatnonzero(self.flags.view() & (ERASE | ERASED) == 0).tolist()

    def kind(self, row: int) -> str:
        """Of the event that made an accepted row."""
        flags = self.flags.values[row]
        return next((kind for flag, kind in _KINDS if flags & flag), "remember")

    def content(self, row: int) -> str:
        return self.texts[self.text.values[row]].decode()

    def record(self, row: int) -> Record:
        return _decode_record(self.records[row])

    def entry(self, row: int) -> Entry:
        """Of a blank row, only what is to be kept."""
        flags, record = self.flags.values[row], self.record(row)
        entry = Entry(
            event_id=self.event_ids[row].decode(),
            seq=self.seq.values[row],
            stored_at=self.stored_at.values[row],
            ts=self.ts.values[row],
            record=record,
            flags=flags & ~_DESCRIBED,  # `add` works those out again
            occurred_at=self.occurred_at.values[row],
        )
        if flags & BLANK:
            entry.record, entry.flags = Record(record.memory_id), flags & (BLANK | FORGET)
            return entry
        entry.content, entry.expires_at = self.content(row), self.expires_at.values[row]
        if flags & RESTORED and (place := self.restored.row.find(row)) is not None:
            entry.was_ts = self.restored.was_ts.values[place]
        return entry

    def last_of(self, memory_id: str) -> int:
        """The memory's last row, or `NO_ROW` if it has none or was erased."""
        row = self.by_memory.get(key_of(memory_id.encode()))
        return NO_ROW if row is None or self.flags.values[row] & (ERASE | ERASED) else row

    def was_erased(self, memory_id: str) -> bool:
        """A memory that was pruned is only unknown."""
        row = self.by_memory.get(key_of(memory_id.encode()))
        flags = 0 if row is None else self.flags.values[row]
        return bool(flags & (ERASE | ERASED)) and not flags & PRUNED

    def chain(self, memory_id: str) -> Iterator[int]:
        """The memory's rows, newest first."""
        row = self.last_of(memory_id)
        while row != NO_ROW:
            yield row
            row = self.previous.values[row]

    def forgotten_since(self, row: int, seq: int) -> bool:
        """Whether the memory was forgotten between that sequence and this row, and not restored."""
        while row != NO_ROW and self.seq.values[row] > seq:
            if self.is_lasting_forget(row):
                return True
            row = self.previous.values[row]
        return False

    def is_lasting_forget(self, row: int) -> bool:
        flags, following = self.flags.values, self.following.values[row]
        if flags[row] & (FORGET | ERASED) != FORGET:
            return False
        return bool(flags[row] & BLANK) or following == OPEN or not flags[following] & RESTORED

    def at_seq(self, seq: int, likely: int = 0) -> int:
        """The row that the event at this sequence made, or `NO_ROW`."""
        if likely < len(self.seq.values) and self.seq.values[likely] == seq:
            return likely
        row = self.seq.find(seq)
        return NO_ROW if row is None else row


def _names_entity(metadata: dict[str, Any]) -> bool:
    return "entity" in metadata or "category" in metadata


def _described(entry: Entry) -> int:
    record = entry.record
    return (
        (SYNTHETIC if record.simulated or record.dreamed else 0)
        | (FADES if record.importance < FADED_IMPORTANCE else 0)
        | (TAGGED if record.tags else 0)
        | (HAS_METADATA if record.metadata else 0)
        | (ASKS if entry.content.rstrip().endswith(_QUESTION_MARKS) else 0)
        | (MAY_CLASSIFY if " is a" in entry.content or _names_entity(record.metadata) else 0)
        | (BY_ASSISTANT if record.source and record.source.lower() in ASSISTANT_NAMES else 0)
    )
