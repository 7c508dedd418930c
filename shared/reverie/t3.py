"""What recall publishes on `platform.t3_memory.*`, and how its vectors get back into an HRM."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec
from msgspec import Struct

from reverie.api.replies import Memory
from reverie.embedding.space import Vector
from reverie.events import T3_PRODUCER
from reverie.hrm.erasure import EVERYTHING
from reverie.hrm.medium import Hrm
from reverie.hrm.reads import memory_at
from reverie.hrm.rows import ERASE, ERASED, NO_ROW, TOMBSTONE
from reverie.ids import derived_id, key_of
from reverie.log import subjects
from reverie.log.message import Message
from reverie.times import format_time


class _Written(Memory, kw_only=True):
    event_type: str = "t3_memory_written"
    producer: str = T3_PRODUCER
    event_id: str
    embedding_id: str
    workspace_id: str
    recorded_at: str
    log_seq: int
    embedding_model: str
    embedding_revision: str
    vectors: list[Vector]


class _Forgotten(Struct, kw_only=True):
    event_type: str = "t3_memory_forgotten"
    producer: str = T3_PRODUCER
    event_id: str
    memory_id: str
    workspace_id: str
    recorded_at: str
    log_seq: int
    erased: bool
    all: bool


class Announcement(Struct, gc=False):
    """The fields of either event that a rebuild or an erasure needs."""

    producer: str | None = None
    memory_id: str | None = None
    log_seq: int | None = None
    content: str | None = None
    embedding_model: str | None = None
    embedding_revision: str | None = None
    vectors: list[Vector] | None = None


class _Pointer(Struct):
    memory_id: str


_decode = msgspec.json.Decoder(Announcement).decode
_UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)


def announcements(hrm: Hrm, row: int, vectors: list[Vector]) -> list[tuple[str, bytes]]:
    """The subjects and bodies that announce a row. Their ids are the same each time."""
    rows, agent, space = hrm.rows, hrm.agent, hrm.space
    cause = f"{agent}/{rows.event_ids[row].decode()}"
    common = {
        "workspace_id": agent,
        "recorded_at": format_time(rows.ts.values[row]),
        "log_seq": rows.seq.values[row],
    }
    if rows.flags.values[row] & TOMBSTONE:
        record = rows.record(row)
        # What an erase takes with it comes first, since the last message marks the row as done.
        endings = (
            _Forgotten(
                event_id=derived_id(f"forgotten/{cause}/{memory_id}"),
                memory_id=memory_id,
                erased=bool(rows.flags.values[row] & ERASE),
                all=memory_id == EVERYTHING,
                **common,
            )
            for memory_id in (*record.derived_from, record.memory_id)
        )
        return [(subjects.t3("forgotten", agent), msgspec.json.encode(one)) for one in endings]
    model = f"{space.model}@{space.revision}"
    text = key_of(rows.texts[rows.text.values[row]]).hex()
    written = memory_at(
        rows,
        row,
        _Written,
        event_id=derived_id(f"written/{model}/{cause}"),
        embedding_id=derived_id(f"embedding/{model}/{agent}/{text}"),
        embedding_model=space.model,
        embedding_revision=space.revision,
        vectors=vectors,
        **common,
    )
    return [(subjects.t3("written", agent), msgspec.json.encode(written))]


def parse(data: bytes) -> Announcement:
    """An event that does not fit still yields its memory id, if it has one."""
    try:
        return _decode(data)
    except _UNREADABLE:
        with suppress(*_UNREADABLE):  # Worlds lists it as set aside
            return Announcement(None, msgspec.json.decode(data, type=_Pointer).memory_id)
    return Announcement()


def _fit(vectors: list[Vector], dimensions: int) -> bool:
    for vector in vectors:
        if len(vector.int8) != dimensions or not 0 <= vector.scale <= 1:
            return False
    return True


def join(hrm: Hrm, messages: Iterable[Message]) -> list[int]:
    """Notes which rows are announced, and takes their vectors. Others' events change nothing.

    Returns the messages that should not exist, because they hold a version that was erased.
    """
    rows, space, late, row = hrm.rows, hrm.space, [], NO_ROW
    ours, given = (space.model, space.revision), dict[int, list[Vector]]()
    for message in messages:
        event = parse(message.data)
        if event.producer != T3_PRODUCER or not event.log_seq:
            continue
        row = rows.at_seq(event.log_seq, likely=row + 1)
        if row == NO_ROW or (flags := rows.flags.values[row]) & ERASED:
            if event.content is not None and event.log_seq <= hrm.progress.last_erasure:
                late.append(message.seq)
        elif flags & TOMBSTONE:
            if event.content is None and event.memory_id == rows.record(row).memory_id:
                hrm.announced.values[row] = True
        elif (
            event.vectors is not None  # none at all, if the model refused the text
            and (event.embedding_model, event.embedding_revision) == ours
            and event.content == rows.content(row)
            and _fit(event.vectors, space.dimensions)
        ):
            hrm.announced.values[row] = True
            if event.vectors:
                given.setdefault(row, event.vectors)
    hrm.take_vectors(given)
    return late
