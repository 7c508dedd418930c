"""The fold: log messages into one HRM.

A message is parsed, dropped if its event id was seen, checked against its memory's last row
(`admit`), and then becomes a row, a journal entry or an erasure. Any other is kept as skipped.
It reads no clock and draws no random id, so the same log always gives the same HRM, however the
messages are batched.
"""

from reverie.protocol import events
from reverie.protocol.decoding import decode
from reverie.protocol.errors import InvalidInput, Rejected
from reverie.protocol.ids import (
    agent_for,
    checked_agent,
    default_memory_id,
    derived_id,
    is_agent,
    key_of,
)
from reverie_engine.hrm import erasure, pruning, rollbacks, stand_ins
from reverie_engine.hrm.entries import filled
from reverie_engine.hrm.rows import BLANK, FORGET, NO_ROW, Entry, Record
from reverie_engine.hrm.succession import fault_of
from reverie_engine.hrm.tables import Hrm, NewRows
from reverie_engine.messages import Message

# Raise this whenever the same log would fold to other columns: a new kind of event, a new field,
# other keywords. Snapshots of another version are then ignored, and the log is folded again.
FOLD_VERSION = 5

_MAKE_A_ROW = (events.RememberEvent, events.ReviseEvent, events.ForgetEvent, events.BlankEvent)
_OF_ROLLBACKS = (events.RollbackEvent, events.RolledBackEvent)
_NEED_A_MEMORY = (events.ReviseEvent, events.ForgetEvent)


class Voided(Rejected):
    """An event was derived from a memory that has been erased since, and may quote it."""

    def __init__(self) -> None:
        super().__init__("it was derived from memories that have been erased since")


def fold(hrm: Hrm, kind: str, *messages: Message) -> None:
    """Applies each message, or records why it changed nothing. It raises for no input."""
    progress, new = hrm.progress, NewRows(hrm)
    named = len(hrm.rows) > 0 or is_agent(hrm.agent)
    expected = hrm.cache(stand_ins.Expected)
    for message in messages:
        if expected.waiting and expected.take_the_place_of(hrm, new, kind, message):
            continue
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
            if expected.waiting and expected.overrides(event):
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
        if isinstance(event, events.RestoreEvent) and event.basis_seq is not None:
            _check_sources(hrm, event, [])  # its own memory may have been erased since
        elif isinstance(event, events.RememberEvent) and (event.simulated or event.dreamed):
            _check_sources(hrm, event, event.derived_from or [])
        if event.memory_id:
            previous = rows.last_of(event.memory_id)
    elif isinstance(event, events.JournalEvent):
        _check_entry(hrm, event)
    if hrm.progress.rollbacks or isinstance(event, _OF_ROLLBACKS):
        rollbacks.check(hrm, event, previous)
    ts = events.effective_ts(event.ts, stored_at)
    if previous != NO_ROW and ts < rows.ts.values[previous]:
        ts = max(stored_at, rows.ts.values[previous])
    follows_version = previous != NO_ROW and not rows.flags.values[previous] & BLANK
    if isinstance(event, _NEED_A_MEMORY):
        if not follows_version:
            raise Rejected("there is no memory with this memory_id")
        if rows.flags.values[previous] & FORGET:
            raise Rejected("the memory is already forgotten")
        expired = rows.expires_at.values[previous] <= min(ts, stored_at)
        if isinstance(event, events.ReviseEvent) and expired:
            raise Rejected("the memory has expired")
    elif isinstance(event, events.BlankEvent) and follows_version:
        raise Rejected("a blank cannot follow a version")
    return previous, ts


def _check_entry(hrm: Hrm, event: events.JournalEvent) -> None:
    _check_sources(hrm, event, event.sources())
    if isinstance(event, events.SupersedeEvent) and not event.undo:
        check_succession(hrm, [event.memory_id], event.by)
    elif isinstance(event, events.NameEvent) and agent_for(None, event.name) != hrm.agent:
        raise Rejected("the agent id is not the hash of this name")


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
        event,
        events.LinkEvent | events.StrengthenEvent | events.SupersedeEvent | events.SuggestEvent,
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
    if isinstance(event, _MAKE_A_ROW):
        entry = Entry(event_id, seq, stored_at, ts, Record(memory_id), previous=previous)
        new.add(filled(hrm, entry, event))
    elif isinstance(event, events.JournalEvent):
        event.event_id, event.ts, event.agent_id, event.basis_seq = event_id, None, None, None
        hrm.journal.add(event, seq, stored_at, ts, hrm.rows)
    elif isinstance(event, events.RestedEvent):
        hrm.progress.rested[event.job] = min(event.through, seq)
    elif isinstance(event, events.RollbackEvent):
        rollbacks.begin(hrm, event, event_id, seq)
    elif isinstance(event, events.PruneEvent):
        pruning.apply(hrm, event, event_id, seq)
    elif isinstance(event, events.StandInEvent):
        stand_ins.note(hrm, event, seq)
    else:
        erasure.apply(hrm, event, event_id, seq)
    if hrm.progress.rollbacks:
        rollbacks.note(hrm, event, event_id, seq)
