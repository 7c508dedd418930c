"""Erasure as the fold sees it.

An `erase` hides a memory at once and dooms its messages. The replay service then names them in an
`erased` record, deletes them, and says so in another. Folding the log before, during or after
those deletions gives the same answers.
"""

import numpy as np

from reverie import events
from reverie.hrm.medium import Hrm
from reverie.hrm.rows import ERASE, ERASED, NO_ROW, TOMBSTONE, Entry, Record
from reverie.hrm.strays import GONE, mark
from reverie.ids import key_of

EVERYTHING = ""  # the memory id of the row that an `erase_all` leaves


def apply(hrm: Hrm, event: events.Event, event_id: str, seq: int) -> None:
    match event:
        case events.Erase():
            _erase(hrm, event.memory_id, event_id, seq, *_traces(hrm, event.memory_id))
        case events.EraseAll():
            rows = np.flatnonzero(hrm.rows.flags.view() & (ERASE | ERASED) == 0).tolist()
            strays = np.flatnonzero(hrm.strays.state.view() != GONE).tolist()
            _erase(hrm, EVERYTHING, event_id, seq, rows, strays)
        case events.Erased():
            for digest in event.event_hashes:
                hrm.applied.put(bytes.fromhex(digest), -seq)
            # After a crash, the version that tied a stray to its memory may be gone already.
            for stray in map(hrm.strays.at_seq, event.sequences):
                if stray is not None and hrm.strays.state.values[stray] != GONE:
                    _doom_stray(hrm, stray, seq)
            if event.completed:
                erasures = hrm.progress.erasures
                for cause in [cause for cause in erasures if cause <= event.completed]:
                    del erasures[cause]


def doom_copy(hrm: Hrm, seq: int) -> None:
    """Has a message that repeats an erased event deleted too."""
    hrm.progress.erasures[seq] = {seq: ""}


def _doom_stray(hrm: Hrm, stray: int, cause: int) -> None:
    hrm.strays.state.values[stray] = GONE
    hrm.progress.erasures.setdefault(cause, {})[hrm.strays.seq.values[stray]] = ""


def _traces(hrm: Hrm, memory_id: str) -> tuple[list[int], list[int]]:
    """The memory's rows, and the strays that share its id, one of its event ids or a text."""
    rows = list(hrm.rows.chain(memory_id))
    if not len(hrm.strays):
        return rows, []
    marks = {mark("memory_id", memory_id)}
    for entry in map(hrm.rows.entry, rows):
        marks.add(mark("event_id", entry.event_id))
        if not entry.flags & TOMBSTONE:
            marks.add(mark("content", entry.content))
    return rows, hrm.strays.with_marks(marks)


def _erase(
    hrm: Hrm, memory_id: str, event_id: str, seq: int, rows: list[int], strays: list[int]
) -> None:
    doomed = hrm.progress.erasures[seq] = {}
    for row in rows:
        key = key_of(hrm.rows.event_ids[row])
        hrm.rows.flags.values[row] |= ERASED
        hrm.applied.put(key, -seq)
        doomed[hrm.rows.seq.values[row]] = key.hex()
    for stray in strays:
        _doom_stray(hrm, stray, seq)
    hrm.progress.last_erasure = seq
    now = hrm.progress.stored_at
    hrm.add(Entry(event_id, seq, now, now, Record(memory_id), ERASE), NO_ROW)
