"""The write verbs. Each becomes events in the log, and is answered once they are folded."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import msgspec
import numpy as np
from msgspec import Struct

from reverie import events, times
from reverie.api import replies, requests
from reverie.decoding import decode
from reverie.embedding.vectors import compact_embedding
from reverie.errors import InvalidInput, Rejected, ReverieError, TimedOut, Unavailable
from reverie.hrm import filters
from reverie.hrm.fold import admit, parse
from reverie.hrm.medium import Hrm
from reverie.hrm.rows import ERASE, ERASED, NO_ROW, OPEN, TOMBSTONE
from reverie.hrm.strays import REJECTED
from reverie.ids import default_memory_id, derived_id, key_of
from reverie.log import streams, subjects
from reverie.log.bus import JetStreamError, NoResponders
from reverie_services.recall.live import Live

_SLICE = 64  # events stored at a time, so that a large write takes turns with others

# nats-server 2.9 leaves a record's own bytes out when it checks `max_bytes`, and then makes room by
# deleting the oldest event, `discard: new` or not. So writes stop well short of that limit.
_RECORD_BYTES, _RESERVE_BYTES = 200, 16_384


class Outcome(Struct, gc=False):
    seq: int = 0
    duplicate: bool = False
    reason: str | None = None  # why it was rejected


class _Kind(Struct):
    kind: str = "remember"


class _Closing(Struct):
    memory_id: str | None = None
    batch_size: int = 1


class Writes:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._storing = 0  # bytes that are sent and not yet acknowledged

    async def remember(self, agent: str, event: events.Remember | events.Revise) -> replies.Written:
        self._check_embedding(event)
        (outcome,) = await self.write(agent, [event])
        if outcome.reason:
            raise Rejected(outcome.reason)
        return replies.Written(self._memory_id(agent, event, outcome), outcome.seq)

    async def remember_many(self, agent: str, many: requests.RememberMany) -> replies.WrittenMany:
        many.name_events()
        for event in many.memories:
            self._check_embedding(event)
        outcomes = await self.write(agent, many.memories)
        return replies.WrittenMany(
            [self._memory_id(agent, *pair) for pair in zip(many.memories, outcomes, strict=True)],
            max((outcome.seq for outcome in outcomes), default=0),
        )

    async def append(self, agent: str, request: requests.Append) -> replies.Appended:
        valid: dict[int, events.Event] = {}
        rejected: dict[int, str] = {}
        for index, raw in enumerate(map(bytes, request.events)):
            try:
                kind = decode(raw, _Kind).kind
                if kind in events.ERASING_KINDS:
                    raise InvalidInput(f"{kind} events cannot be appended: use the erase verb")
                event = parse(kind, raw)
                self._check_embedding(event)
                valid[index] = event
            except InvalidInput as error:
                rejected[index] = str(error)
        outcomes = dict(zip(valid, await self.write(agent, [*valid.values()]), strict=True))
        rejected |= {index: outcome.reason for index, outcome in outcomes.items() if outcome.reason}
        duplicates = sum(outcome.duplicate for outcome in outcomes.values())
        return replies.Appended(
            accepted=len(request.events) - len(rejected) - duplicates,
            duplicates=duplicates,
            rejected=dict(sorted(rejected.items())),
            seq=(await self._live.residence.hrm(agent)).progress.seq,
        )

    async def forget(self, agent: str, selection: requests.Selection) -> replies.Ended:
        hrm = await self._live.fresh(agent)
        flags, following = hrm.rows.flags.view, hrm.rows.following.view
        current = (flags() & (TOMBSTONE | ERASED) == 0) & (following() == OPEN)
        return await self._end(hrm, selection, events.Forget, _selected(hrm, selection, current))

    async def erase(self, agent: str, selection: requests.Selection) -> replies.Ended:
        hrm = await self._live.fresh(agent)
        versions = hrm.rows.flags.view() & (TOMBSTONE | ERASE | ERASED) == 0
        return await self._end(hrm, selection, events.Erase, _selected(hrm, selection, versions))

    async def note(self, agent: str, event: events.Noted) -> int:
        """The sequence of an event for the journal."""
        (outcome,) = await self.write(agent, [event])
        if outcome.reason:
            raise Rejected(outcome.reason)
        return outcome.seq

    async def _end(
        self, hrm: Hrm, selection: requests.Selection, kind: type[events.Ending], ids: list[str]
    ) -> replies.Ended:
        if selection.dry_run:
            return replies.Ended(len(ids), hrm.progress.seq)
        request_id = selection.event_id or str(uuid.uuid4())
        if (earlier := hrm.applied.get(key_of(request_id.encode()))) is not None:
            return await self._repeat_reply(abs(earlier), selection, kind)
        batch: list[events.Ending | events.EraseAll] = [
            kind(memory_id, event_id=derived_id(f"{request_id}/{memory_id}"), ts=selection.ts)
            for memory_id in ids
        ]
        if kind is events.Erase and await self._holds_anything(hrm):
            if selection.all:
                batch.append(events.EraseAll())
            elif selection.memory_id and not ids:
                # There may be rejected copies, or another producer's on T3_MEMORY.
                batch.append(events.Erase(selection.memory_id))
        if not batch:
            return replies.Ended(0, hrm.progress.seq)
        # The last event carries the request's own id: once that is applied, the request is done.
        batch[-1].event_id, batch[-1].batch_size = request_id, len(ids)
        outcomes = await self.write(hrm.agent, batch)
        await self._live.let_vectors_follow(hrm)  # and so those who follow T3_MEMORY
        count = sum(outcome.reason is None for outcome in outcomes[: len(ids)])
        return replies.Ended(count, max(outcome.seq for outcome in outcomes))

    async def _holds_anything(self, hrm: Hrm) -> bool:
        if hrm.progress.seq or len(hrm.strays):
            return True
        written = subjects.t3("written", hrm.agent)
        return bool(await streams.get_message(self._live.bus, streams.T3, last_by_subj=written))

    async def _repeat_reply(
        self, seq: int, selection: requests.Selection, kind: type[events.Ending]
    ) -> replies.Ended:
        message = await streams.get_message(self._live.bus, streams.MEMORY, seq=seq)
        if message is None and kind is events.Forget:  # its memory has been erased since
            return replies.Ended(0, seq)
        kinds = ("forget",) if kind is events.Forget else ("erase", "erase_all")
        if message and subjects.agent_and_kind(message.subject)[1] in kinds:
            closing = decode(message.data, _Closing)
            if selection.memory_id in (None, closing.memory_id):
                return replies.Ended(closing.batch_size, seq)
        raise Rejected("nothing was ended: another write has used this event_id")

    async def write(self, agent: str, batch: Sequence[events.Event]) -> list[Outcome]:
        """What became of each event. Known duplicates and misfits never reach the log."""
        for event in batch:
            event.event_id = event.event_id or str(uuid.uuid4())
            event.agent_id = None
            compact_embedding(event)
        outcomes: list[Outcome] = []
        for start in range(0, len(batch), _SLICE):
            with _in_doubt_on_failure() if start else nullcontext():
                outcomes += await self._write_slice(agent, batch[start : start + _SLICE])
        return outcomes

    async def _write_slice(self, agent: str, batch: Sequence[events.Event]) -> list[Outcome]:
        live = self._live
        hrm = await live.fresh(agent)
        known: dict[int, Outcome] = {}
        touched: set[str | None] = set()
        for index, event in enumerate(batch):
            memory_id = getattr(event, "memory_id", None)
            if outcome := _foreseen(
                hrm, event, in_doubt=bool({memory_id, *_sources(event)} & touched)
            ):
                known[index] = outcome
            else:
                touched.add(memory_id or default_memory_id(agent, event.event_id or ""))
        new = [(index, event) for index, event in enumerate(batch) if index not in known]
        sequences = await self._store(
            [
                (subjects.memory_event(agent, events.kind_of(event)), msgspec.json.encode(event))
                for _, event in new
            ]
        )
        with _in_doubt_on_failure():
            await live.follower.reach(max(sequences, default=0))
        hrm = await live.residence.hrm(agent)
        for (index, event), seq in zip(new, sequences, strict=True):
            known[index] = _outcome(hrm, event, seq)
        return [known[index] for index in range(len(batch))]

    async def _store(self, messages: list[tuple[str, bytes]]) -> list[int]:
        size = sum(len(data) + _RECORD_BYTES for _, data in messages)
        room = self._live.follower.room
        if messages and room is not None and size + self._storing + _RESERVE_BYTES > room:
            raise Unavailable(f"the log is full: {streams.MEMORY} has reached its maximum bytes")
        self._storing += size
        try:
            with _in_doubt_on_failure(alone=len(messages) == 1):
                return await self._live.bus.store(messages)
        finally:
            self._storing -= size

    def _check_embedding(self, event: events.Event) -> None:
        """The fold would embed the text instead; a caller who can be told should be."""
        space = self._live.embedder.space
        if isinstance(event, events.Attributes) and event.embedding_model == space.model:
            size = len(event.embedding or ())
            if size not in (0, space.dimensions):
                raise InvalidInput(
                    f"embedding has {size} numbers, and {space.model} makes {space.dimensions}"
                )

    def _memory_id(
        self, agent: str, event: events.Remember | events.Revise, outcome: Outcome
    ) -> str:
        if outcome.duplicate:
            rows = self._live.residence.projection.hrm(agent).rows
            if (row := rows.at_seq(outcome.seq)) != NO_ROW:
                return rows.record(row).memory_id
        return event.memory_id or default_memory_id(agent, event.event_id or "")


@contextmanager
def _in_doubt_on_failure(*, alone: bool = False) -> Iterator[None]:
    """Once events are sent, an error no longer means that none was stored.

    The exception is the server's refusal of an event that was sent `alone`.
    """
    try:
        yield
    except ReverieError as error:
        if alone and isinstance(error, JetStreamError | NoResponders | InvalidInput):
            raise
        raise TimedOut(str(error)) from None


def _sources(event: events.Event) -> list[str]:
    if isinstance(event, events.Noted):
        return event.sources()
    return getattr(event, "derived_from", None) or []


def _applied_at(hrm: Hrm, event: events.Event) -> int | None:
    seq = hrm.applied.get(key_of((event.event_id or "").encode()))
    return None if seq is None else abs(seq)


def _foreseen(hrm: Hrm, event: events.Event, *, in_doubt: bool) -> Outcome | None:
    """The outcome of an event that would change nothing.

    It is `in_doubt` if an earlier event of the same batch may change its memory.
    """
    if (seq := _applied_at(hrm, event)) is not None:
        return Outcome(seq, duplicate=True)
    if not in_doubt:
        try:
            admit(hrm, event, max(times.now(), hrm.progress.stored_at))
        except Rejected as error:
            return Outcome(reason=str(error))
    return None


def _outcome(hrm: Hrm, event: events.Event, seq: int) -> Outcome:
    stray = hrm.strays.at_seq(seq)
    if stray is None and _applied_at(hrm, event) is None:
        return Outcome(seq, reason="it was derived from memories that have been erased since")
    if stray is None:
        return Outcome(seq)
    if hrm.strays.state.values[stray] == REJECTED:
        return Outcome(seq, reason=hrm.strays.kind_and_reason(stray)[1])
    return Outcome(_applied_at(hrm, event) or seq, duplicate=True)


def _selected(hrm: Hrm, selection: requests.Selection, eligible: np.ndarray) -> list[str]:
    """The ids of the memories that have an eligible row within the selection."""
    if selection.memory_id is not None:
        found = any(eligible[row] for row in hrm.rows.chain(selection.memory_id))
        return [selection.memory_id] if found else []
    chosen = np.flatnonzero(filters.narrowed(eligible, hrm, selection)).tolist()
    return list(dict.fromkeys(hrm.rows.record(row).memory_id for row in chosen))
