"""`forget` and `erase`: from a selection to one event for each memory, counted once.

A request's first event has an id that says "begun", and its last has the request's own id, which
says "done" and carries the count. So a retry, after a crash at any point, gives the whole count.
"""

import uuid

import numpy as np
from msgspec import Struct, structs

from reverie.protocol import events, subjects
from reverie.protocol.decoding import decode
from reverie.protocol.erasing import ErasurePlan
from reverie.protocol.errors import Rejected, TooLarge, in_doubt_if
from reverie.protocol.ids import derived_id
from reverie.protocol.times import NEVER
from reverie.protocol.verb import Request
from reverie.protocol.writes import Ended, Selection
from reverie_engine.hrm import erasure
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.filters import RowFilter
from reverie_engine.hrm.rows import ERASE, FORGET, NO_ROW, NOT_A_VERSION, OPEN, SYNTHETIC, Rows
from reverie_engine.hrm.tables import Hrm
from reverie_engine.log import streams
from reverie_engine.reading.erasure_plans import plan_of
from reverie_engine.reading.views import filter_of
from reverie_engine.storage.projection import close_finished_erasures
from reverie_services.recall.live import Live
from reverie_services.recall.stepwise import index_keys, map_in_turns
from reverie_services.recall.writer import Writer

_MOST_PLANNED = 4000  # messages

Kind = type[events.ForgetEvent] | type[events.EraseEvent]


class _Closing(Struct):
    memory_id: str | None = None
    batch_size: int = 1
    selected_at: int = 0


class Endings:
    def __init__(self, live: Live, writer: Writer) -> None:
        self._live, self._writer = live, writer

    async def forget(self, agent: str, selection: Selection) -> Ended:
        hrm = await self._live.fresh(agent, writing=True)
        seq, ids = hrm.progress.seq, await _selected(hrm, selection, any_version=False)
        return await self._end(hrm, selection, events.ForgetEvent, ids, seq)

    async def erase(self, agent: str, selection: Selection) -> Ended:
        """Facts that were derived from the selection count too. Dreams of it just go."""
        hrm = await self._live.fresh(agent, writing=True)
        seq, ids = hrm.progress.seq, await _selected(hrm, selection, any_version=True)
        sources = [selection.memory_id] if selection.memory_id else ids
        derived = [] if selection.all else erasure.descendants(hrm, sources)
        flags = hrm.rows.flags.values
        facts = [
            name
            for name in reversed(derived)
            if any(not flags[row] & (SYNTHETIC | NOT_A_VERSION) for row in hrm.rows.chain(name))
        ]
        return await self._end(hrm, selection, events.EraseEvent, facts + ids, seq)

    async def erasure_plan(self, agent: str, _: Request) -> ErasurePlan:
        through = await self._live.follower.fresh()
        hrm = await self._live.hrm(agent)
        await close_finished_erasures(self._live.bus, hrm)
        size = sum(1 + len(own) for own in hrm.progress.erasures.values())
        if size > _MOST_PLANNED or hrm.progress.stand_ins_owed:
            raise TooLarge("the plan would hold up other requests; load the agent instead")
        return plan_of(hrm, through)

    async def _end(
        self, hrm: Hrm, selection: Selection, kind: Kind, ids: list[str], selected_at: int
    ) -> Ended:
        if selection.dry_run:
            return Ended(len(ids), hrm.progress.seq)
        request_id = selection.event_id or str(uuid.uuid4())
        begun_id = derived_id(f"{request_id}//begun")
        begun, done = hrm.applied_at(begun_id), hrm.applied_at(request_id)
        if done is not None:
            lasts = await map_in_turns(hrm.rows.last_of, ids)
            oldest = min(
                (hrm.rows.seq.values[row] for row in lasts if row != NO_ROW), default=NEVER
            )
            return await self._repeat_reply(abs(done), selection, kind, oldest)
        count = 0 if begun is None else await _ended_before(hrm.rows, request_id, abs(begun))

        def event_for(memory_id: str) -> events.Ending:
            return kind(memory_id, event_id=_event_id(request_id, memory_id), ts=selection.ts)

        batch = await map_in_turns(event_for, ids)
        sweep = await self._sweep(hrm, selection, ids) if kind is events.EraseEvent else None
        if sweep is None and not batch:
            return Ended(count, hrm.progress.seq)
        last, counted = sweep or batch.pop(), sweep is None
        if batch and begun is None:
            batch[0].event_id = begun_id
        outcomes = await self._writer.write(hrm.agent, batch)
        count += sum(outcome.refusal is None for outcome in outcomes)
        last.event_id, last.batch_size, last.selected_at = request_id, count + counted, selected_at
        with in_doubt_if(bool(batch)):
            outcomes += await self._writer.write(hrm.agent, [last])
        await self._live.let_vectors_follow(hrm)  # and so those who follow T3_MEMORY
        count += counted and outcomes[-1].refusal is None
        return Ended(count, max(outcome.seq for outcome in outcomes))

    async def _sweep(
        self, hrm: Hrm, selection: Selection, ids: list[str]
    ) -> events.EraseEvent | events.EraseAllEvent | None:
        """The event that erases what is no memory: rejected copies, or another producer's."""
        unknown = selection.memory_id is not None and selection.memory_id not in ids
        if not (selection.all or unknown) or not await self._holds_anything(hrm):
            return None
        memory_id = selection.memory_id
        return events.EraseEvent(memory_id) if memory_id else events.EraseAllEvent()

    async def _holds_anything(self, hrm: Hrm) -> bool:
        if hrm.progress.seq or len(hrm.skipped):
            return True
        written = subjects.t3("written", hrm.agent)
        return bool(await streams.get_message(self._live.bus, streams.T3, last_by_subj=written))

    async def _repeat_reply(self, seq: int, selection: Selection, kind: Kind, oldest: int) -> Ended:
        """The same request cannot have left a match from before it, as `oldest` would be."""
        message = await streams.get_message(self._live.bus, streams.MEMORY, seq=seq)
        if message is None and kind is events.ForgetEvent:  # its memory has been erased since
            return Ended(0, seq)
        kinds = ("forget",) if kind is events.ForgetEvent else ("erase", "erase_all")
        if message and subjects.agent_and_kind(message.subject)[1] in kinds:
            closing = decode(message.data, _Closing)
            if selection.memory_id in (None, closing.memory_id) and oldest > closing.selected_at:
                return Ended(closing.batch_size, seq)
        raise Rejected("nothing was ended: another write has used this event_id")


def _event_id(request_id: str, memory_id: str) -> str:
    return derived_id(f"{request_id}/{memory_id}")


async def _ended_before(rows: Rows, request_id: str, begun: int) -> int:
    """How many memories an earlier try of the request ended, from its first event on."""

    def is_ours(row: int) -> bool:
        return rows.event_ids[row].decode() == _event_id(request_id, rows.record(row).memory_id)

    later = np.flatnonzero((rows.flags.view() & (FORGET | ERASE) != 0) & (rows.seq.view() > begun))
    return 1 + sum(await map_in_turns(is_ours, later.tolist()))


async def _selected(hrm: Hrm, selection: Selection, *, any_version: bool) -> list[str]:
    """The ids of the memories whose current version is within the selection, or any version."""
    rows = hrm.rows
    if selection.memory_id is not None:
        last = rows.last_of(selection.memory_id)
        found = last >= 0 and (any_version or not rows.flags.values[last] & FORGET)
        return [selection.memory_id] if found else []
    await index_keys(hrm, selection)
    versions = rows.flags.view() & NOT_A_VERSION == 0
    if any_version:
        mask = _by_any_version(hrm, filter_of(selection), versions)
    else:
        mask = filter_of(selection).narrowed(versions & (rows.following.view() == OPEN), hrm)
    chosen = np.flatnonzero(mask).tolist()
    return list(dict.fromkeys(await map_in_turns(lambda row: rows.record(row).memory_id, chosen)))


def _by_any_version(hrm: Hrm, given: RowFilter, versions: Array) -> Array:
    """Time bounds apply to the newest version, so that a fact is not old because it once was."""
    origin, numbers = hrm.rows.origin.view(), np.flatnonzero(versions)
    newest = np.zeros(len(versions), int)  # at each memory's first row
    np.maximum.at(newest, origin[numbers], numbers)
    in_time = RowFilter(since=given.since, until=given.until).narrowed(versions, hrm)
    timeless = structs.replace(given, since=None, until=None)
    return timeless.narrowed(versions & in_time[newest[origin]], hrm)
