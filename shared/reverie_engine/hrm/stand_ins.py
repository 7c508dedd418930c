"""Stand-ins: how a log still folds to the same rows after the start of a chain has been deleted.

A `revise` gives only what changed, so it means nothing without the messages before it. Before those
go, the replay service appends a stand-in with all of the first surviving version, and one for each
blank. A load reads them ahead, and the fold takes each when it comes to that place in the log. So
every row keeps its sequence and its times, and reads of the remaining past do not change.
"""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import structs

from reverie.protocol import events
from reverie.protocol.decoding import decode
from reverie.protocol.errors import InvalidInput, Rejected
from reverie.protocol.ids import key_of
from reverie_engine.hrm import erasure, export
from reverie_engine.hrm.entries import RowEvent, filled
from reverie_engine.hrm.rows import BLANK, ERASED, NO_ROW, REMOVED, RESTORED, REVISE, Entry, Record
from reverie_engine.hrm.tables import Cache, Hrm, NewRows
from reverie_engine.messages import Message


class Expected(Cache):
    """The stand-ins that a load has read ahead, and has not come to yet."""

    def __init__(self) -> None:
        self.waiting: list[events.StandInEvent] = []  # the next one is last
        self.read_through = 0
        self.missed = False  # a message was deleted before the fold got to it: load again
        self._survivors: dict[str | None, int] = {}  # by memory id
        self._blanked: set[str | None] = (
            set()
        )  # memories between their first row and their survivor

    def read_ahead(self, messages: Iterable[Message], folded_through: int) -> None:
        """A later prune's stand-ins replace an earlier one's, which may not be deleted yet."""
        blanks, versions = dict[int, events.StandInEvent](), dict[str, events.StandInEvent]()
        for message in messages:
            self.read_through = message.seq
            with suppress(InvalidInput):  # the fold lists it as rejected
                one = decode(message.data, events.StandInEvent)
                one.check()
                if not folded_through < one.seq < message.seq:
                    continue
                memory_id = one.event().memory_id or ""
                if one.blank:
                    blanks[one.seq] = one
                elif one.seq >= versions.get(memory_id, one).seq:
                    versions[memory_id] = one
        self._survivors = {memory_id: one.seq for memory_id, one in versions.items()}
        by_seq = {one.seq: one for one in versions.values()} | blanks
        self.waiting = [by_seq[seq] for seq in sorted(by_seq, reverse=True)]

    def take_the_place_of(self, hrm: Hrm, new: NewRows, kind: str, message: Message) -> bool:
        """Folds those that are due by this message, and says whether one of them replaces it."""
        while self.waiting and self.waiting[-1].seq <= message.seq:
            one = self.waiting.pop()
            new.commit()
            _insert(hrm, one)
            memory_id = one.event().memory_id
            if one.seq < self._survivors.get(memory_id, 0):
                self._blanked.add(memory_id)
            else:
                self._blanked.discard(memory_id)
            if one.seq == message.seq:
                if one.blank:  # so that the erasure waits until it is really gone
                    hrm.skipped.add(message, one.stored_at, kind, None)
                return True
        return False

    def overrides(self, event: events.Event) -> bool:
        """Whether the event is a pruned one that has not been deleted yet."""
        return isinstance(event, RowEvent) and event.memory_id in self._blanked


def owed(hrm: Hrm) -> list[events.StandInEvent]:
    """Those that the log must have before a prune's messages are deleted."""
    rows, made = hrm.rows, []
    for row in map(rows.at_seq, sorted(hrm.progress.stand_ins_owed)):
        one = events.StandInEvent(rows.seq.values[row], rows.stored_at.values[row])
        flags = rows.flags.values[row]
        if flags & BLANK:
            one.blank = export.blank_event(hrm, row)
        else:
            one.version = export.restore_event(hrm, row)
            one.version.supersedes = hrm.superseded_with(row) or None
            one.made_by = (
                "revise" if flags & REVISE else "restore" if flags & RESTORED else "remember"
            )
        made.append(one)
    return made


def note(hrm: Hrm, stand_in: events.StandInEvent, seq: int) -> None:
    """Takes account of a stand-in's own message, which comes long after the place that it fills."""
    if stand_in.seq >= seq:
        raise Rejected("it stands in for a message that is past the end of the log")
    row, expected = hrm.rows.at_seq(stand_in.seq), hrm.cache(Expected)
    flags = ERASED if row == NO_ROW else hrm.rows.flags.values[row]
    if seq > expected.read_through:
        version = None if flags & REMOVED else stand_in.version
        differs = version and _gist(version) != _gist(export.restore_event(hrm, row))
        expected.missed |= row == NO_ROW or bool(differs)
    if flags & ERASED or (flags & BLANK and not stand_in.blank):  # it came late
        erasure.doom_copy(hrm, seq)
        return
    event = stand_in.event()
    hrm.skipped.add_stand_in(
        seq, hrm.progress.stored_at, event.event_id or "", event.memory_id or ""
    )
    hrm.progress.stand_ins_owed.discard(stand_in.seq)


def _gist(version: events.RestoreEvent) -> events.RestoreEvent:
    """Without what depends on other memories, or on the model."""
    return structs.replace(version, supersedes=None, embedding=None, embedding_model=None)


def _insert(hrm: Hrm, stand_in: events.StandInEvent) -> None:
    event = stand_in.event()
    event_id, memory_id = event.event_id or "", event.memory_id or ""
    ts = events.moment_of(event.ts, "ts") or 0
    entry = Entry(event_id, stand_in.seq, stand_in.stored_at, ts, Record(memory_id))
    entry.previous = hrm.rows.last_of(memory_id)
    filled(hrm, entry, event)
    if stand_in.version and stand_in.made_by != "restore":
        entry.flags = entry.flags & ~RESTORED | (REVISE if stand_in.made_by == "revise" else 0)
        entry.was_ts = None
    hrm.add(entry)
    hrm.applied.put(key_of(event_id.encode()), stand_in.seq)
    hrm.progress.seq = stand_in.seq
