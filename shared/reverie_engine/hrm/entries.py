"""The row that each kind of event makes."""

from operator import attrgetter

from reverie.protocol import events
from reverie_engine.embedding.vectors import quantise
from reverie_engine.hrm.rows import (
    BLANK,
    DATED,
    FORGET,
    GIVEN_VECTOR,
    RESTORED,
    REVISE,
    Entry,
    Record,
)
from reverie_engine.hrm.succession import fault_of
from reverie_engine.hrm.tables import Hrm

RowEvent = events.RememberEvent | events.ReviseEvent | events.ForgetEvent | events.BlankEvent


def filled(hrm: Hrm, entry: Entry, event: RowEvent) -> Entry:
    """The entry, which has only its ids, times and place so far, with what the event says."""
    match event:
        case events.RememberEvent():
            entry.content, entry.occurred_at = event.content, entry.ts
            if event.supersedes:
                _supersede(hrm, entry, event.superseded())
            _merge(hrm, entry, event)
            if isinstance(event, events.RestoreEvent):
                entry.flags = entry.flags & ~(DATED if event.undated else 0) | RESTORED
                entry.was_ts = events.moment_of(event.was_ts, "was_ts")
        case events.ReviseEvent():
            before = hrm.rows.entry(entry.previous)
            entry.record, entry.flags = before.record, before.flags & ~RESTORED | REVISE
            entry.content, entry.occurred_at = before.content, before.occurred_at
            entry.expires_at = before.expires_at
            if event.content not in (None, entry.content):
                _replace_content(entry, event.content or "")
            _merge(hrm, entry, event)
        case events.ForgetEvent():
            entry.flags = FORGET
        case events.BlankEvent():
            entry.flags = BLANK | (FORGET if event.forgets else 0)
            entry.occurred_at = events.moment_of(event.occurred_at, "occurred_at") or 0
            _supersede(hrm, entry, event.supersedes)
    return entry


def _supersede(hrm: Hrm, entry: Entry, named: list[str]) -> None:
    """The memory is worth keeping, even if one of these is wrong."""
    entry.supersedes = [old for old in named if not fault_of(hrm, old, entry.record.memory_id)]


def _replace_content(entry: Entry, content: str) -> None:
    entry.content = content
    entry.flags &= ~GIVEN_VECTOR
    if not entry.flags & DATED:
        entry.occurred_at = entry.ts


def _set_times(entry: Entry, event: events.Attributes) -> None:
    if (occurred_at := events.moment_of(event.occurred_at, "occurred_at")) is not None:
        entry.occurred_at = occurred_at
        entry.flags |= DATED
    if (expires_at := events.moment_of(event.expires_at, "expires_at")) is not None:
        entry.expires_at = expires_at


def _merge(hrm: Hrm, entry: Entry, event: events.Attributes) -> None:
    """Sets each field that the event gives, and its vector if that can be used."""
    record = entry.record
    for field, value in zip(_RECORD_FIELDS, _record_values(event)):  # noqa: B905
        if value is not None:
            setattr(record, field, value)
    if isinstance(event.conversation, int):
        record.conversation = str(event.conversation)
    if event.occurred_at is not None or event.expires_at is not None:
        _set_times(entry, event)
    usable = (
        event.embedding is not None
        and event.embedding_model == hrm.space.model
        and len(event.embedding) == hrm.space.dimensions
    )
    if usable and (vector := quantise(event.embedding or [])):
        entry.flags |= GIVEN_VECTOR
        entry.vectors = [vector]
    if not (record.simulated or record.dreamed or record.source == events.SELF_IMAGINATION):
        hrm.progress.last_fact_seq, hrm.progress.last_fact_at = entry.seq, entry.stored_at


_RECORD_FIELDS = tuple(field for field in Record.__struct_fields__ if field != "memory_id")
_record_values = attrgetter(*_RECORD_FIELDS)
