"""Erasure as the fold sees it.

An `erase` hides a memory, and all that was derived from it, at once, and dooms their messages. The
replay service then names those in an `erased` record, deletes them, and says so in another. Folding
the log before, during or after those deletions gives the same answers.

Any publisher can say that an erasure is finished. So one that doomed messages stays open until
someone who can look has found them gone: see `storage.projection.close_finished_erasures`.
"""

from collections.abc import Iterable

import numpy as np

from reverie.protocol import events
from reverie.protocol.errors import Rejected
from reverie.protocol.ids import key_of
from reverie_engine.hrm import journal
from reverie_engine.hrm.rows import (
    ERASE,
    ERASED,
    FORGET,
    NO_ROW,
    OPEN,
    REMOVED,
    REVISE,
    SYNTHETIC,
    Entry,
    Record,
)
from reverie_engine.hrm.skipped import GONE, mark
from reverie_engine.hrm.tables import Hrm

EVERYTHING = ""  # the memory id of the row that an `erase_all` leaves


def apply(hrm: Hrm, event: events.Event, event_id: str, seq: int) -> None:
    match event:
        case events.EraseEvent():
            # With no rows, this is an old erasure being folded again: the facts that it left stay.
            facts_too = hrm.rows.last_of(event.memory_id) != NO_ROW
            derived = descendants(hrm, [event.memory_id], facts_too=facts_too)
            for memory_id in (event.memory_id, *derived):
                entries = hrm.journal.cites.owners_citing([memory_id])
                doom(hrm, seq, *_traces(hrm, memory_id), entries)
            for memory_id in derived:
                hrm.applied.put(taken_key(memory_id), -seq)
            leave_row(hrm, event_id, seq, Record(event.memory_id, derived_from=derived))
        case events.EraseAllEvent():
            skipped = np.flatnonzero(hrm.skipped.state.view() != GONE).tolist()
            doom(hrm, seq, hrm.rows.accepted(), skipped, range(len(hrm.journal)))
            leave_row(hrm, event_id, seq, Record(EVERYTHING))
            hrm.progress.horizon = None
        case events.ErasedEvent():
            _apply_record(hrm, event, seq)


def descendants(hrm: Hrm, memory_ids: list[str], *, facts_too: bool = True) -> list[str]:
    """The other memories of which a version was derived from these, however remotely."""
    wanted = 0 if facts_too else SYNTHETIC
    found, generation = dict.fromkeys(memory_ids), memory_ids
    given = len(found)
    while generation:
        children = (
            hrm.rows.record(row).memory_id
            for row in hrm.lineage.owners_citing(generation)
            if hrm.rows.flags.values[row] & (ERASED | wanted) == wanted
        )
        generation = [name for name in dict.fromkeys(children) if name not in found]
        found |= dict.fromkeys(generation)
    return list(found)[given:]


def was_erased(hrm: Hrm, memory_id: str) -> bool:
    """Whether the memory is gone, by its own erase or with a source, and was not stored again."""
    if hrm.rows.last_of(memory_id) != NO_ROW:
        return False
    return hrm.rows.was_erased(memory_id) or hrm.applied.get(taken_key(memory_id)) is not None


def taken_key(memory_id: str) -> bytes:
    """Kept among the applied event ids for a memory that went with its source, and left no row."""
    return key_of(b"\xff taken " + memory_id.encode())


def _apply_record(hrm: Hrm, record: events.ErasedEvent, seq: int) -> None:
    progress = hrm.progress
    if (record.completed or 0) >= seq:
        raise Rejected("completed is past the end of the log")
    for key in record.hashes():
        hrm.applied.put(key, -seq)
    if progress.erasures:
        for named in record.sequences:
            _doom_named(hrm, named, seq)
    progress.said_erased = max(progress.said_erased, record.completed or 0)
    for cause, doomed in list(progress.erasures.items()) if record.completed else ():
        if cause <= progress.said_erased and not doomed:
            del progress.erasures[cause]


def _doom_named(hrm: Hrm, named: int, cause: int) -> None:
    """After a crash, the version that tied this message to the erasure may be gone already."""
    flags, following = hrm.rows.flags.values, hrm.rows.following.values
    entry = hrm.journal.seq.find(named)
    row, skip = hrm.rows.at_seq(named), hrm.skipped.seq.find(named)
    if row != NO_ROW and not flags[row] & (ERASE | REMOVED):
        rows = [row]
        while following[rows[-1]] != OPEN and flags[following[rows[-1]]] & (REVISE | FORGET):
            rows.append(following[rows[-1]])
        doom(hrm, cause, rows, [], [])
    elif skip is not None and hrm.skipped.state.values[skip] != GONE:
        _doom_skipped(hrm, skip, cause)
    elif entry is not None and hrm.journal.kind.values[entry] != journal.GONE:
        doom(hrm, cause, [], [], [entry])


def doom_copy(hrm: Hrm, seq: int) -> None:
    """Has a message that repeats or quotes an erased event deleted too."""
    hrm.progress.erasures[seq] = {seq: ""}


def _doom_skipped(hrm: Hrm, skip: int, cause: int) -> None:
    hrm.skipped.state.values[skip] = GONE
    hrm.progress.erasures.setdefault(cause, {})[hrm.skipped.seq.values[skip]] = ""


def _traces(hrm: Hrm, memory_id: str) -> tuple[list[int], list[int]]:
    """The memory's rows, and the skipped messages that share its id, an event id or a text."""
    rows = list(hrm.rows.chain(memory_id))
    if not len(hrm.skipped):
        return rows, []
    marks = {mark("memory_id", memory_id)}
    for entry in map(hrm.rows.entry, rows):
        marks.add(mark("event_id", entry.event_id))
        if entry.content:
            marks.add(mark("content", entry.content))
    return rows, hrm.skipped.with_marks(marks)


def doom(hrm: Hrm, cause: int, rows: list[int], skipped: list[int], entries: Iterable[int]) -> None:
    """Hides these rows, skipped messages and journal entries, and has their messages deleted."""
    hrm.progress.erasures.setdefault(cause, {})
    for row in rows:
        hrm.rows.flags.values[row] |= ERASED
        doom_message(hrm, cause, hrm.rows.seq.values[row], hrm.rows.event_ids[row])
        hrm.progress.stand_ins_owed.discard(hrm.rows.seq.values[row])
    copies = []
    for entry in entries:
        if hrm.journal.kind.values[entry] != journal.GONE:
            event_id = hrm.journal.event(entry).event_id or ""
            doom_message(hrm, cause, hrm.journal.seq.values[entry], event_id.encode())
            hrm.journal.kind.values[entry] = journal.GONE
            copies.append(mark("event_id", event_id))
    for skip in skipped + (hrm.skipped.with_marks(copies) if copies else []):
        _doom_skipped(hrm, skip, cause)


def doom_message(hrm: Hrm, cause: int, seq: int, event_id: bytes) -> None:
    key = key_of(event_id)
    hrm.applied.put(key, -cause)
    hrm.progress.erasures[cause][seq] = key.hex()


def leave_row(hrm: Hrm, event_id: str, seq: int, record: Record, flags: int = ERASE) -> None:
    """Leaves the row that has the erasure announced."""
    hrm.progress.last_erasure, now = seq, hrm.progress.stored_at
    hrm.add(Entry(event_id, seq, now, now, record, flags))
