"""Erasure as the fold sees it.

An `erase` hides a memory at once and dooms its messages. The replay service then names them in an
`erased` record, deletes them, and says so in another. Folding the log before, during or after
those deletions gives the same answers.
"""

from collections.abc import Iterable

import numpy as np

from reverie import events
from reverie.hrm import journal
from reverie.hrm.medium import Hrm
from reverie.hrm.rows import ERASE, ERASED, TOMBSTONE, Entry, Record
from reverie.hrm.strays import GONE, mark
from reverie.ids import key_of

EVERYTHING = ""  # the memory id of the row that an `erase_all` leaves


def apply(hrm: Hrm, event: events.Event, event_id: str, seq: int) -> None:
    match event:
        case events.Erase():
            lost = _with_descendants(hrm, event.memory_id)
            for memory_id in lost:
                entries = hrm.journal.cites.owners_citing(memory_id)
                _doom(hrm, seq, *_traces(hrm, memory_id), entries)
            _mark(hrm, event_id, seq, Record(event.memory_id, derived_from=lost[1:]))
        case events.EraseAll():
            rows = np.flatnonzero(hrm.rows.flags.view() & (ERASE | ERASED) == 0).tolist()
            strays = np.flatnonzero(hrm.strays.state.view() != GONE).tolist()
            _doom(hrm, seq, rows, strays, range(len(hrm.journal)))
            _mark(hrm, event_id, seq, Record(EVERYTHING))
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
    """Has a message that repeats or quotes an erased event deleted too."""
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


def _with_descendants(hrm: Hrm, memory_id: str) -> list[str]:
    """The id, and those of the synthetic memories that were derived from it, however remotely."""
    found = [memory_id]
    for source in found:
        for row in hrm.lineage.owners_citing(source):
            derived = hrm.rows.record(row).memory_id
            if not hrm.rows.flags.values[row] & ERASED and derived not in found:
                found.append(derived)
    return found


def _doom(hrm: Hrm, cause: int, rows: list[int], strays: list[int], entries: Iterable[int]) -> None:
    doomed = hrm.progress.erasures.setdefault(cause, {})

    def doom_event(seq: int, event_id: bytes) -> None:
        key = key_of(event_id)
        hrm.applied.put(key, -cause)
        doomed[seq] = key.hex()

    for row in rows:
        hrm.rows.flags.values[row] |= ERASED
        doom_event(hrm.rows.seq.values[row], hrm.rows.event_ids[row])
    for entry in entries:
        if hrm.journal.kind.values[entry] != journal.GONE:
            event_id = hrm.journal.event(entry).event_id or ""
            doom_event(hrm.journal.seq.values[entry], event_id.encode())
            hrm.journal.kind.values[entry] = journal.GONE
            strays = strays + hrm.strays.with_marks([mark("event_id", event_id)])
    for stray in strays:
        _doom_stray(hrm, stray, cause)


def _mark(hrm: Hrm, event_id: str, seq: int, record: Record) -> None:
    """Leaves the row that has the erasure announced."""
    hrm.progress.last_erasure, now = seq, hrm.progress.stored_at
    hrm.add(Entry(event_id, seq, now, now, record, ERASE))
