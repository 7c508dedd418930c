"""Putting events into the log, and learning what the fold made of each."""

import time
import uuid
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from reverie.protocol import events, subjects, times
from reverie.protocol.errors import InvalidInput, Rejected, in_doubt_if
from reverie.protocol.ids import default_memory_id, derived_id
from reverie_engine.embedding.vectors import compact_embedding
from reverie_engine.hrm.erasure import was_erased
from reverie_engine.hrm.fold import Voided, admit, check_succession
from reverie_engine.hrm.rollbacks import owner_of
from reverie_engine.hrm.skipped import REJECTED
from reverie_engine.hrm.tables import Hrm
from reverie_services.recall.live import Live

ID_IN_USE = "nothing was stored: another write has used this event_id"
# Events stored at a time. While several agents write, a large write takes short turns.
_SLICE, _SHARED_SLICE = 256, 64
_SHARED_SECONDS = 2.0


class Outcome(Struct, gc=False):
    seq: int = 0
    duplicate: bool = False
    refusal: InvalidInput | Rejected | None = None


class Writer:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._last_agent: str | None = None
        self._shared_until = 0.0

    async def write(
        self, agent: str, batch: Sequence[events.Event], *, history: bool = False
    ) -> list[Outcome]:
        """What became of each event. Known duplicates and misfits never reach the log.

        In a `history`, an event that names its memory and its time may have expired at once.
        """
        outcomes: list[Outcome] = []
        while (start := len(outcomes)) < len(batch):
            some = batch[start : start + self._slice_for(agent)]
            with in_doubt_if(start > 0):
                outcomes += await self._write_slice(agent, some, history)
        return outcomes

    async def write_one(self, agent: str, event: events.Event) -> Outcome:
        """Raises if the event is refused."""
        (outcome,) = await self.write(agent, [event])
        if outcome.refusal:
            raise outcome.refusal
        return outcome

    async def note(self, agent: str, event: events.JournalEvent) -> int:
        """The sequence of an event for the journal."""
        outcome = await self.write_one(agent, event)
        hrm = await self._live.hrm(agent)
        if outcome.duplicate and (hrm.applied_at(event.event_id) or 0) > 0:
            kind, entry = events.KINDS[events.kind_of(event)], hrm.journal.seq.find(outcome.seq)
            first = None if entry is None else hrm.journal.event(entry)
            if first is None or not isinstance(first, kind) or first.key() != event.key():
                raise Rejected(ID_IN_USE)
        return outcome.seq

    def _slice_for(self, agent: str) -> int:
        now = time.monotonic()
        if self._last_agent not in (None, agent):
            self._shared_until = now + _SHARED_SECONDS
        self._last_agent = agent
        return _SHARED_SLICE if now < self._shared_until else _SLICE

    async def _write_slice(
        self, agent: str, batch: Sequence[events.Event], history: bool
    ) -> list[Outcome]:
        live = self._live
        await live.follower.fresh()
        hrm = await live.hrm(agent)
        if owner_of(hrm, batch[0].event_id) is None:  # a rollback does not wait for itself
            hrm = await live.settled(agent, writing=True)
        foresight = Foresight(hrm, history)
        known = [foresight.outcome(_prepared(event)) for event in batch]
        new = [event for event, outcome in zip(batch, known, strict=True) if outcome is None]
        sequences = await live.bus.store([_message(agent, event) for event in new])
        with in_doubt_if(bool(new)):
            await live.follower.reach(max(sequences, default=0))
            hrm = await live.hrm(agent)
            folded = iter([_outcome(hrm, *pair) for pair in zip(new, sequences, strict=True)])
            await self.write(agent, _overtaken(hrm, new))
        return [outcome or next(folded) for outcome in known]


class Foresight:
    """What the fold would make of events that are about to be stored in this order."""

    def __init__(self, hrm: Hrm, history: bool = False) -> None:
        self._hrm, self._history = hrm, history
        self._now = hrm.progress.clock(times.now())
        self._touched: set[str | None] = set()  # memories that earlier events may change

    def outcome(self, event: events.Event) -> Outcome | None:
        """The outcome of an event that would change nothing; None for any other."""
        if (seq := applied_at(self._hrm, event)) is not None:
            return Outcome(seq, duplicate=True)
        try:
            self._check(event)
        except (InvalidInput, Rejected) as error:
            return Outcome(refusal=error)
        self._touched.add(_memory_of(self._hrm, event))
        return None

    def _check(self, event: events.Event) -> None:
        memory_id, sources = getattr(event, "memory_id", None), _sources(event)
        ts = events.effective_ts(event.ts, self._now)
        if self._touched.isdisjoint([memory_id, *sources]):
            _, ts = admit(self._hrm, event, self._now)
        if isinstance(event, events.RememberEvent) and event.supersedes:
            # As the fold does, this lets a history name a memory that it lacks.
            known = [name for name in event.superseded() if name not in self._touched]
            check_succession(
                self._hrm, [] if self._history else known, _memory_of(self._hrm, event)
            )
        if any(name not in self._touched and was_erased(self._hrm, name) for name in sources):
            raise Voided
        if not (self._history and memory_id and event.ts):
            events.check_lifetime(event, min(ts, self._now))


def applied_at(hrm: Hrm, event: events.Event) -> int | None:
    seq = hrm.applied_at(event.event_id)
    return None if seq is None else abs(seq)


def _message(agent: str, event: events.Event) -> tuple[str, bytes]:
    return subjects.memory_event(agent, events.kind_of(event)), msgspec.json.encode(event)


def _prepared(event: events.Event) -> events.Event:
    event.event_id = event.event_id or str(uuid.uuid4())
    event.agent_id = None
    compact_embedding(event)
    return event


def _memory_of(hrm: Hrm, event: events.Event) -> str:
    return getattr(event, "memory_id", None) or default_memory_id(hrm.agent, event.event_id or "")


def _sources(event: events.Event) -> list[str]:
    if isinstance(event, events.JournalEvent):
        return event.sources()
    if isinstance(event, events.RestoreEvent) and event.basis_seq is not None:
        return []  # it was derived before, and is void if anything is erased
    return getattr(event, "derived_from", None) or []


def _overtaken(hrm: Hrm, stored: list[events.Event]) -> list[events.EraseEvent]:
    """An erase for each memory whose source was erased while it was on its way to the log."""
    return [
        events.EraseEvent(
            _memory_of(hrm, event), event_id=derived_id(f"{event.event_id}//overtaken")
        )
        for event in stored
        if isinstance(event, events.Attributes)
        if any(was_erased(hrm, name) for name in _sources(event))
        if (hrm.applied_at(event.event_id) or 0) > 0
    ]


def _outcome(hrm: Hrm, event: events.Event, seq: int) -> Outcome:
    skip = hrm.skipped.seq.find(seq)
    if skip is None:
        return Outcome(seq, refusal=Voided() if applied_at(hrm, event) is None else None)
    if hrm.skipped.state.values[skip] == REJECTED:
        return Outcome(seq, refusal=Rejected(hrm.skipped.kind_and_reason(skip)[1]))
    return Outcome(applied_at(hrm, event) or seq, duplicate=True)
