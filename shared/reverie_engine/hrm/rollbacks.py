"""Rollbacks as the fold sees them.

A `rollback` event opens a span of the log, which `rolled_back` closes. The events that carry it out
are ordinary ones, known by the start of their ids. No view ends inside a span, so a reader gets all
of a rollback or none. A memory that someone else writes to meanwhile keeps that write.
"""

from reverie.protocol import events
from reverie.protocol.errors import Rejected
from reverie.protocol.ids import key_of
from reverie_engine.hrm.horizon import check_position
from reverie_engine.hrm.rows import NO_ROW
from reverie_engine.hrm.tables import Hrm, Rollback


def prefix_of(event_id: str) -> str:
    """What the ids of a rollback's events start with, given that of its `rollback` event."""
    return f"rollback-{key_of(event_id.encode()).hex()[:16]}"


def owner_of(hrm: Hrm, event_id: str | None) -> Rollback | None:
    return hrm.progress.rollbacks.get((event_id or "").partition("/")[0])


def check(hrm: Hrm, event: events.Event, previous: int) -> None:
    """Raises if the event does not fit the agent's rollbacks. `previous` is the row it follows."""
    owner, progress = owner_of(hrm, event.event_id), hrm.progress
    if isinstance(event, events.RollbackEvent | events.PruneEvent) and progress.open_rollback:
        raise Rejected("a rollback is under way")
    if isinstance(event, events.RollbackEvent):
        check_position(progress.horizon, progress.outside_rollbacks(event.to_seq))
    if owner.finished if owner else isinstance(event, events.RolledBackEvent):
        raise Rejected("its rollback is not under way")
    if owner and previous != NO_ROW and hrm.rows.seq.values[previous] > owner.begin:
        raise Rejected("the memory was written to during the rollback, and keeps that write")


def begin(hrm: Hrm, event: events.RollbackEvent, event_id: str, seq: int) -> None:
    if event.to_seq >= seq:
        raise Rejected("to_seq is past the end of the log")
    progress = hrm.progress
    to_seq = progress.outside_rollbacks(event.to_seq)
    progress.rollbacks[prefix_of(event_id)] = Rollback(seq, to_seq, progress.stored_at)


def note(hrm: Hrm, event: events.Event, event_id: str, seq: int) -> None:
    """Takes account of an accepted event."""
    rollback = hrm.progress.open_rollback
    if rollback is None or seq == rollback.begin:
        return
    if owner_of(hrm, event_id) is not rollback:
        rollback.crossed |= not isinstance(event, events.ErasedEvent | events.StandInEvent)
    elif isinstance(event, events.RolledBackEvent):
        rollback.end, rollback.ended_at = seq, hrm.progress.stored_at
