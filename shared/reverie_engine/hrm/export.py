"""An HRM as the events that would make it again, with effective times and resolved ids."""

import heapq
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from msgspec import structs

from reverie.protocol.events import kind_of
from reverie.protocol.times import NEVER, format_time
from reverie_engine.hrm.journal import GONE, Journal
from reverie_engine.hrm.rows import DATED, GIVEN_VECTOR, Entry, Record
from reverie_engine.hrm.tables import Hrm


def accepted_events(hrm: Hrm, *, with_vectors: bool = False) -> Iterator[dict[str, Any]]:
    """In log order, each with its `kind`. A vector that the caller gave is always included."""
    merged = heapq.merge(_of_rows(hrm, with_vectors), _of_journal(hrm.journal))
    return (event for _, event in merged)


def _of_journal(entries: Journal) -> Iterator[tuple[int, dict[str, Any]]]:
    for index in np.flatnonzero(entries.kind.view() != GONE).tolist():
        event = entries.event(index)
        event.ts = format_time(entries.ts.values[index])
        yield entries.seq.values[index], {"kind": kind_of(event)} | msgspec.to_builtins(event)


def _of_rows(hrm: Hrm, with_vectors: bool) -> Iterator[tuple[int, dict[str, Any]]]:
    for row in hrm.rows.accepted():
        entry, kind = hrm.rows.entry(row), hrm.rows.kind(row)
        event = {
            "kind": kind,
            "event_id": entry.event_id,
            "memory_id": entry.record.memory_id,
            "ts": format_time(entry.ts),
        }
        if kind == "forget":
            yield entry.seq, event
            continue
        if kind == "revise":
            before = _fields(hrm.rows.entry(hrm.rows.previous.values[row]))
        else:
            before = structs.asdict(Record(entry.record.memory_id))
        # By repr, because 1, 1.0 and true are equal in Python and not in a digest.
        changed = {
            name: value
            for name, value in _fields(entry).items()
            if repr(value) != repr(before.get(name))
        }
        if superseded := hrm.superseded_with(row):
            changed["supersedes"] = superseded
        vectors = hrm.passages.vectors(row) if with_vectors or entry.flags & GIVEN_VECTOR else []
        if len(vectors) == 1:
            changed["embedding"] = b64encode(vectors[0].int8).decode()
            changed["embedding_model"] = hrm.space.model
        yield entry.seq, event | changed


def _fields(entry: Entry) -> dict[str, Any]:
    fields = {"content": entry.content} | structs.asdict(entry.record)
    if entry.flags & DATED:
        fields["occurred_at"] = format_time(entry.occurred_at)
    if entry.expires_at != NEVER:
        fields["expires_at"] = format_time(entry.expires_at)
    return fields
