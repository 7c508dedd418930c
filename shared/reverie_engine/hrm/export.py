"""An HRM as the events that would make it again, with effective times and resolved ids."""

import heapq
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from msgspec import structs

from reverie.protocol import events
from reverie.protocol.times import NEVER, format_time
from reverie_engine.hrm.journal import GONE, Journal
from reverie_engine.hrm.rollbacks import owner_of
from reverie_engine.hrm.rows import BLANK, DATED, FORGET, GIVEN_VECTOR, REMOVED, Entry, Record
from reverie_engine.hrm.tables import Hrm


def accepted_events(hrm: Hrm, *, with_vectors: bool = False) -> Iterator[dict[str, Any]]:
    """In log order, each with its `kind`. A vector that the caller gave is always included."""
    unfinished = hrm.progress.open_rollback
    for _, event in heapq.merge(_of_rows(hrm, with_vectors), _of_journal(hrm.journal)):
        if unfinished is None or owner_of(hrm, event["event_id"]) is not unfinished:
            yield event


def restore_event(hrm: Hrm, row: int) -> events.RestoreEvent:
    """All of a version, with its own `event_id` and `ts`."""
    entry = hrm.rows.entry(row)
    defaults = structs.asdict(Record(""))
    fields = {name: value for name, value in _fields(entry).items() if value != defaults.get(name)}
    event = events.RestoreEvent(**fields, event_id=entry.event_id, ts=format_time(entry.ts))
    event.occurred_at, event.undated = format_time(entry.occurred_at), not entry.flags & DATED
    event.was_ts = format_time(entry.ts if entry.was_ts is None else entry.was_ts)
    if entry.flags & GIVEN_VECTOR and len(vectors := hrm.passages.vectors(row)) == 1:
        event.embedding, event.embedding_model = vectors[0].int8, hrm.space.model
    return event


def blank_event(hrm: Hrm, row: int) -> events.BlankEvent:
    entry = hrm.rows.entry(row)
    return events.BlankEvent(
        entry.record.memory_id,
        format_time(entry.occurred_at),
        forgets=bool(entry.flags & FORGET),
        supersedes=hrm.superseded_with(row),
        event_id=entry.event_id,
        ts=format_time(entry.ts),
    )


def _as_json(event: events.Event) -> dict[str, Any]:
    return {"kind": events.kind_of(event)} | msgspec.to_builtins(event)


def _of_journal(entries: Journal) -> Iterator[tuple[int, dict[str, Any]]]:
    for index in np.flatnonzero(entries.kind.view() != GONE).tolist():
        event = entries.event(index)
        event.ts = format_time(entries.ts.values[index])
        if not isinstance(event, events.SettingEvent):
            yield entries.seq.values[index], _as_json(event)


def _of_rows(hrm: Hrm, with_vectors: bool) -> Iterator[tuple[int, dict[str, Any]]]:
    for row in hrm.rows.accepted():
        event = _of_row(hrm, row)
        if superseded := hrm.superseded_with(row):
            event["supersedes"] = superseded
        flags = hrm.rows.flags.values[row]
        wanted = not flags & BLANK and (with_vectors or flags & GIVEN_VECTOR)
        if wanted and len(vectors := hrm.passages.vectors(row)) == 1:
            event["embedding"] = b64encode(vectors[0].int8).decode()
            event["embedding_model"] = hrm.space.model
        yield hrm.rows.seq.values[row], event


def _of_row(hrm: Hrm, row: int) -> dict[str, Any]:
    rows = hrm.rows
    entry, kind, previous = rows.entry(row), rows.kind(row), rows.previous.values[row]
    if kind == "blank":
        return _as_json(blank_event(hrm, row))
    if kind == "restore" or (kind == "revise" and rows.flags.values[previous] & REMOVED):
        return _as_json(restore_event(hrm, row))
    event = {
        "kind": kind,
        "event_id": entry.event_id,
        "memory_id": entry.record.memory_id,
        "ts": format_time(entry.ts),
    }
    if kind == "forget":
        return event
    if kind == "revise":
        before = _fields(rows.entry(previous))
    else:
        before = structs.asdict(Record(entry.record.memory_id))
    # By repr, because 1, 1.0 and true are equal in Python and not in a digest.
    fields = _fields(entry).items()
    return event | {name: value for name, value in fields if repr(value) != repr(before.get(name))}


def _fields(entry: Entry) -> dict[str, Any]:
    fields = {"content": entry.content} | structs.asdict(entry.record)
    if entry.flags & DATED:
        fields["occurred_at"] = format_time(entry.occurred_at)
    if entry.expires_at != NEVER:
        fields["expires_at"] = format_time(entry.expires_at)
    return fields
