"""The verbs that store memories. Each is answered once its events are folded."""

import uuid

from msgspec import Struct

from reverie.client.client import Client
from reverie.protocol import events, paging
from reverie.protocol.decoding import convert, decode
from reverie.protocol.errors import InvalidInput, Rejected, in_doubt_if
from reverie.protocol.ids import default_memory_id
from reverie.protocol.reads import Recall
from reverie.protocol.times import format_time, now
from reverie.protocol.upkeep import Readers, Share
from reverie.protocol.views import as_query
from reverie.protocol.writes import (
    Append,
    Appended,
    Applied,
    EventIds,
    Remember,
    RememberMany,
    Supersede,
    Superseded,
    Written,
    WrittenMany,
    name_event,
)
from reverie_engine.hrm.fold import parse
from reverie_engine.hrm.rows import NO_ROW, TOMBSTONE
from reverie_engine.hrm.tables import Hrm
from reverie_services.recall.live import Live
from reverie_services.recall.searches import Searches
from reverie_services.recall.stepwise import map_in_turns
from reverie_services.recall.writer import ID_IN_USE, Foresight, Outcome, Writer

Version = events.RememberEvent | events.ReviseEvent


_SPARE_HITS = 10  # since recall does not order by similarity alone


class _Kind(Struct):
    kind: str = "remember"


class Writes:
    def __init__(self, live: Live, writer: Writer, searches: Searches) -> None:
        self._live, self._writer, self._searches = live, writer, searches

    async def remember(self, agent: str, event: Remember) -> Written:
        count, event.similar = event.similar, 0  # which is no part of the event
        written = await self.revise(agent, event)
        if count:
            query = as_query(event.content)
            earlier = Recall(
                query, count + _SPARE_HITS, as_of_seq=written.seq - 1, at=format_time(now())
            )
            with in_doubt_if(True):
                hits = await self._searches.recall(agent, earlier)
            others = [hit for hit in hits if hit.memory_id != written.memory_id]
            others.sort(key=lambda hit: -(hit.similarity or 0))
            written.similar = paging.fitting(others[:count], self._live.bus.max_payload)
        return written

    async def supersede(self, agent: str, event: Supersede) -> Superseded:
        return Superseded(await self._writer.note(agent, event))

    async def revise(self, agent: str, event: Version) -> Written:
        self._check_embedding(event)
        outcome = await self._writer.write_one(agent, event)
        hrm = self._live.agents.projection.hrm(agent)
        return Written(_memory_id(hrm, event, outcome), outcome.seq)

    async def remember_many(self, agent: str, many: RememberMany) -> WrittenMany:
        """All are checked before any is stored."""
        if any(memory.role for memory in many.memories):
            many = await Client(self._live.bus, agent).with_turns(many)
        many.event_id = many.event_id or str(uuid.uuid4())
        many.name_events()
        hrm = await self._live.fresh(agent)
        foresight = Foresight(hrm)

        def checked_id(index: int) -> str:
            event = many.memories[index]
            try:
                self._check_embedding(event)
                outcome = foresight.outcome(event) or Outcome()
                if outcome.refusal:
                    raise outcome.refusal
                return _memory_id(hrm, event, outcome)
            except (InvalidInput, Rejected) as error:
                kind = Rejected if isinstance(error, Rejected) else InvalidInput
                raise kind(f"{many.label(index)}: {error}") from None

        ids = await map_in_turns(checked_id, range(len(many.memories)))
        if many.dry_run:
            return WrittenMany(ids, hrm.progress.seq)
        outcomes = await self._writer.write(agent, many.memories)
        if refused := [index for index, outcome in enumerate(outcomes) if outcome.refusal]:
            # Only an erase or an expiry in the midst of the write leads here.
            raise Rejected(
                f"all are stored but for {', '.join(map(many.label, refused))}: "
                f"{outcomes[refused[0]].refusal}"
            )
        hrm = self._live.agents.projection.hrm(agent)
        for index, outcome in enumerate(outcomes):
            if outcome.duplicate:  # perhaps of an earlier one in this request
                ids[index] = _memory_id(hrm, many.memories[index], outcome)
        return WrittenMany(ids, max((outcome.seq for outcome in outcomes), default=0))

    async def append(self, agent: str, request: Append) -> Appended:
        valid: dict[int, events.Event] = {}
        rejected: dict[int, str] = {}
        for index, raw in enumerate(map(bytes, request.events)):
            try:
                kind = decode(raw, _Kind).kind
                events.check_appendable(kind)
                event = parse(kind, raw)
                self._check_embedding(event)
                name_event(event, request.event_id, index)
                valid[index] = event
            except InvalidInput as error:
                rejected[index] = str(error)
        outcomes = await self._writer.write(agent, [*valid.values()], history=True)
        for index, outcome in zip(valid, outcomes, strict=True):
            if outcome.refusal:
                rejected[index] = str(outcome.refusal)
        duplicates = sum(outcome.duplicate for outcome in outcomes)
        return Appended(
            accepted=len(request.events) - len(rejected) - duplicates,
            duplicates=duplicates,
            rejected=dict(sorted(rejected.items())),
            seq=(await self._live.hrm(agent)).progress.seq,
        )

    async def applied(self, agent: str, request: EventIds) -> Applied:
        hrm = await self._live.fresh(agent)
        known = {name: seq for name in request.event_ids if (seq := hrm.applied_at(name))}
        return Applied(list(known), [name for name, seq in known.items() if seq < 0])

    async def share(self, agent: str, request: Share) -> Readers:
        if request.readers is not None:
            event = events.ShareEvent(sorted(set(request.readers)), event_id=request.event_id)
            event.check()
            await self._writer.note(agent, event)
        shared = (await self._live.fresh(agent)).journal.setting(events.ShareEvent)
        return Readers(shared.readers if shared else [])

    async def keep_name(self, agent: str, request: object, name: str) -> None:
        """Before a request that stores memories, notes the user's name that came with it."""
        stores = isinstance(request, Remember | RememberMany | Append)
        if stores and not getattr(request, "dry_run", False):
            hrm = await self._live.fresh(agent)
            if hrm.journal.setting(events.NameEvent) is None:
                fields = {"name": name, "event_id": f"name/{hrm.progress.last_erasure}"}
                await self._writer.note(agent, convert(fields, events.NameEvent))

    def _check_embedding(self, event: events.Event) -> None:
        """The fold would embed the text instead; a caller who can be told should be."""
        space = self._live.embedder.space
        if isinstance(event, events.Attributes) and event.embedding_model == space.model:
            size = len(event.embedding or ())
            if size not in (0, space.dimensions):
                raise InvalidInput(
                    f"embedding has {size} numbers, and {space.model} makes {space.dimensions}"
                )


def _memory_id(hrm: Hrm, event: Version, outcome: Outcome) -> str:
    """The memory that the event made a version of; `Rejected` if another write used its id."""
    event_id = event.event_id or ""
    if not outcome.duplicate or (hrm.applied_at(event_id) or 0) < 0:  # erased
        return event.memory_id or default_memory_id(hrm.agent, event_id)
    row = hrm.rows.at_seq(outcome.seq)
    is_version = row != NO_ROW and not hrm.rows.flags.values[row] & TOMBSTONE
    if is_version and hrm.rows.kind(row) == events.kind_of(event):
        memory_id = hrm.rows.record(row).memory_id
        if isinstance(event, events.RememberEvent) or memory_id == event.memory_id:
            return memory_id
    raise Rejected(ID_IN_USE)
