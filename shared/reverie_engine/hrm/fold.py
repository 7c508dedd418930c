"""The fold: log messages into one HRM.

A message is parsed, dropped if its event id was seen, checked against its memory's last row
(`admit`), and then becomes a row, a journal entry or an erasure. Any other is kept as skipped.
It reads no clock and draws no random id, so the same log always gives the same HRM, however the
messages are batched.
"""

from operator import attrgetter

from reverie.protocol import events
from reverie.protocol.decoding import decode
from reverie.protocol.errors import InvalidInput, Rejected
from reverie.protocol.ids import checked_agent, default_memory_id, derived_id, is_agent, key_of
from reverie_engine.embedding.vectors import quantise
from reverie_engine.hrm import erasure
from reverie_engine.hrm.rows import DATED, FORGET, GIVEN_VECTOR, NO_ROW, REVISE, Entry, Record
from reverie_engine.hrm.succession import fault_of
from reverie_engine.hrm.tables import Hrm, NewRows
from reverie_engine.messages import Message

# Raise this whenever the same log would fold to other columns: a new kind of event, a new field,
# other keywords. Snapshots of another version are then ignored, and the log is folded again.
FOLD_VERSION = 3

_MAKE_A_ROW = (events.RememberEvent, events.ReviseEvent, events.ForgetEvent)
_NEED_A_MEMORY = (events.ReviseEvent, events.ForgetEvent)


class Voided(Rejected):
    """An event was derived from a memory that has been erased since, and may quote it."""

    def __init__(self) -> None:
        super().__init__("it was derived from memories that have been erased since")


def fold(hrm: Hrm, kind: str, *messages: Message) -> None:
    """Applies each message, or records why it changed nothing. It raises for no input."""
    progress, new = hrm.progress, NewRows(hrm)
    named = len(hrm.rows) > 0 or is_agent(hrm.agent)
    for message in messages:
        stored_at = message.stored_ns // 1000
        if stored_at < progress.stored_at:
            stored_at = progress.clock(stored_at)
            progress.clock_went_back |= stored_at < progress.stored_at
        progress.stored_at = stored_at
        if kind in events.IGNORED_KINDS:
            hrm.skipped.add(message, stored_at, kind, None)  # only so that an erase finds it
            continue
        try:
            if not named:
                checked_agent(hrm.agent)
            event = parse(kind, message.data)
            event_id = event.event_id or derived_id(
                f"event/{hrm.agent}/{message.stored_ns}/{message.seq}"
            )
            key = key_of(event_id.encode())
            if (earlier := hrm.applied.get(key)) is not None:
                if earlier < 0:
                    erasure.doom_copy(hrm, message.seq)
                else:
                    hrm.skipped.add(message, stored_at, kind, None)
                continue
            _apply(hrm, new, event, event_id, message.seq)
            hrm.applied.put(key, message.seq)
        except Voided:
            erasure.doom_copy(hrm, message.seq)
            continue
        except (InvalidInput, Rejected) as error:
            hrm.skipped.add(message, stored_at, kind, str(error))
        progress.seq = message.seq
    new.commit()


def parse(kind: str, data: bytes) -> events.Event:
    """The checked event, or `InvalidInput`."""
    if kind not in events.KINDS:
        raise InvalidInput(f"unknown kind {kind[:64]!r}; the kinds are {', '.join(events.KINDS)}")
    event = decode(data, events.KINDS[kind])
    event.check()
    return event


def admit(hrm: Hrm, event: events.Event, stored_at: int) -> tuple[int, int]:
    """The row that the event follows, and its effective time; or `Rejected`."""
    rows = hrm.rows
    previous = NO_ROW
    if isinstance(event, _MAKE_A_ROW):
        if isinstance(event, events.RememberEvent) and (event.simulated or event.dreamed):
            _check_sources(hrm, event, event.derived_from or [])
        if event.memory_id:
            previous = rows.last_of(event.memory_id)
    elif isinstance(event, events.JournalEvent):
        _check_sources(hrm, event, event.sources())
        if isinstance(event, events.SupersedeEvent) and not event.undo:
            check_succession(hrm, [event.memory_id], event.by)
    ts = events.effective_ts(event.ts, stored_at)
    if previous != NO_ROW and ts < rows.ts.values[previous]:
        ts = max(stored_at, rows.ts.values[previous])
    if isinstance(event, _NEED_A_MEMORY):
        if previous == NO_ROW:
            raise Rejected("there is no memory with this memory_id")
        if rows.flags.values[previous] & FORGET:
            raise Rejected("the memory is already forgotten")
        expired = rows.expires_at.values[previous] <= min(ts, stored_at)
        if isinstance(event, events.ReviseEvent) and expired:
            raise Rejected("the memory has expired")
    return previous, ts


def check_succession(hrm: Hrm, old_ids: list[str], new_id: str) -> None:
    for old_id in old_ids:
        if fault := fault_of(hrm, old_id, new_id):
            raise Rejected(fault)


def _check_sources(
    hrm: Hrm, event: events.JournalEvent | events.RememberEvent, sources: list[str]
) -> None:
    overtaken = event.basis_seq is not None and event.basis_seq < hrm.progress.last_erasure
    if overtaken or any(erasure.was_erased(hrm, source) for source in sources):
        raise Voided
    needs_them = isinstance(
        event, events.LinkEvent | events.StrengthenEvent | events.SupersedeEvent
    )
    if needs_them and NO_ROW in map(hrm.rows.last_of, sources):
        raise Rejected("there is no memory with this memory_id")


def _apply(hrm: Hrm, new: NewRows, event: events.Event, event_id: str, seq: int) -> None:
    stored_at = hrm.progress.stored_at
    if isinstance(event, _MAKE_A_ROW):
        memory_id = event.memory_id = event.memory_id or default_memory_id(hrm.agent, event_id)
        named = getattr(event, "derived_from", None) or getattr(event, "supersedes", None)
        new.make_way(memory_id, named)
    previous, ts = admit(hrm, event, stored_at)
    match event:
        case events.RememberEvent():
            entry = Entry(event_id, seq, stored_at, ts, Record(memory_id), previous=previous)
            entry.content, entry.occurred_at = event.content, ts
            if event.supersedes:  # the memory is worth keeping, even if one of these is wrong
                named = event.superseded()
                entry.supersedes = [old for old in named if not fault_of(hrm, old, memory_id)]
            new.add(_merged(hrm, entry, event))
        case events.ReviseEvent():
            entry = hrm.rows.entry(previous)
            entry.event_id, entry.seq, entry.stored_at, entry.ts = event_id, seq, stored_at, ts
            entry.flags, entry.previous = entry.flags | REVISE, previous
            if event.content not in (None, entry.content):
                _replace_content(entry, event.content or "")
            new.add(_merged(hrm, entry, event))
        case events.ForgetEvent():
            record = Record(memory_id)
            new.add(Entry(event_id, seq, stored_at, ts, record, FORGET, previous=previous))
        case events.JournalEvent():
            event.event_id, event.ts, event.agent_id, event.basis_seq = event_id, None, None, None
            hrm.journal.add(event, seq, stored_at, ts, hrm.rows)
        case events.RestedEvent():
            hrm.progress.rested[event.job] = event.through
        case _:
            erasure.apply(hrm, event, event_id, seq)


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


def _merged(hrm: Hrm, entry: Entry, event: events.Attributes) -> Entry:
    """The entry, with each field that the event gives, and its vector if that can be used."""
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
    return entry


_RECORD_FIELDS = tuple(field for field in Record.__struct_fields__ if field != "memory_id")
_record_values = attrgetter(*_RECORD_FIELDS)
