"""`unforget` and `rollback`. The leading replica carries out each rollback that the log opens."""

import asyncio
import uuid
from itertools import islice

import structlog

from reverie.protocol import events, times
from reverie.protocol.errors import InvalidInput, NotFound, Rejected, in_doubt_if
from reverie.protocol.upkeep import Rollback, RolledBack, Unforget
from reverie.protocol.writes import Written
from reverie_engine.hrm import undoing
from reverie_engine.hrm.fold import Voided
from reverie_engine.hrm.rollbacks import prefix_of
from reverie_engine.hrm.rows import FORGET, NO_ROW, RESTORED
from reverie_engine.hrm.tables import Hrm
from reverie_engine.hrm.view import Scope, View
from reverie_services.recall.live import POLL_SECONDS, Live
from reverie_services.recall.writer import ID_IN_USE, Writer

_BATCH = 256
_RETRY_SECONDS = 0.5

log = structlog.get_logger()


class Undo:
    def __init__(self, live: Live, writer: Writer) -> None:
        self._live, self._writer = live, writer

    async def unforget(self, agent: str, request: Unforget) -> Written:
        memory_id = request.memory_id
        while True:
            hrm = await self._live.fresh(agent, writing=True)
            if (seq := hrm.applied_at(request.event_id)) is not None:
                if seq > 0 and not _restores(hrm, seq, memory_id):
                    raise Rejected(ID_IN_USE)
                return Written(memory_id, abs(seq))
            event = undoing.restoring(hrm, _forgotten_version(hrm, memory_id))
            event.event_id = request.event_id
            try:
                return Written(memory_id, (await self._writer.write_one(agent, event)).seq)
            except Voided:  # something was erased meanwhile, and perhaps this memory
                continue

    async def rollback(self, agent: str, request: Rollback) -> RolledBack:
        event_id = request.event_id or str(uuid.uuid4())
        last_seq = await self._live.follower.fresh()
        hrm = await self._live.hrm(agent)
        if request.dry_run or hrm.applied_at(event_id) is None:
            hrm = await self._live.settled(agent, writing=True)
            to_seq = _target(hrm, request, last_seq)
            if request.dry_run or to_seq >= hrm.progress.seq:
                return _reply(hrm, to_seq, hrm.progress.seq, hrm.progress.seq)
            await self._writer.write_one(agent, events.RollbackEvent(to_seq, event_id=event_id))
        while True:
            with in_doubt_if(True):
                hrm = await self._live.hrm(agent)
            rollback = hrm.progress.rollbacks.get(prefix_of(event_id))
            asked = hrm.progress.outside_rollbacks(request.to_seq or 0)
            if rollback is None or (request.to_seq is not None and asked != rollback.to_seq):
                raise Rejected(ID_IN_USE)
            if rollback.finished:
                return _reply(hrm, rollback.to_seq, rollback.begin - 1, rollback.end)
            await asyncio.sleep(POLL_SECONDS)

    async def carry_out_rollbacks(self) -> None:
        live, working = self._live, set[str]()

        async def work(agent: str) -> None:
            while agent in live.rolling_back:
                with live.bus.problems.attempt(f"rolling {agent} back"):
                    await self._advance(agent)
                    continue
                await asyncio.sleep(_RETRY_SECONDS)
            working.remove(agent)

        async with asyncio.TaskGroup() as group:
            while True:
                live.rollback_begun.clear()
                for agent in live.rolling_back - working:
                    working.add(agent)
                    group.create_task(work(agent))
                await live.rollback_begun.wait()

    async def _advance(self, agent: str) -> None:
        """Goes on until the rollback is finished, or something has made its plan stale."""
        await self._live.follower.fresh()
        hrm = await self._live.hrm(agent)
        if hrm.progress.open_rollback is None:
            self._live.rolling_back.discard(agent)
            return
        plan, last_erasure = undoing.Plan(hrm, times.now()), hrm.progress.last_erasure
        for stage in plan.stages:
            waiting = stage()
            while batch := list(islice(waiting, _BATCH)):
                outcomes = await self._writer.write(agent, batch, history=True)
                reloaded = await self._live.hrm(agent) is not hrm
                if reloaded or hrm.progress.last_erasure != last_erasure:
                    return
                for reason in {str(one.refusal) for one in outcomes if one.refusal}:
                    log.warning("a rollback left something as it is", agent=agent, reason=reason)


def _restores(hrm: Hrm, seq: int, memory_id: str) -> bool:
    row = hrm.rows.at_seq(seq)
    restored = row != NO_ROW and hrm.rows.flags.values[row] & RESTORED
    return bool(restored) and hrm.rows.record(row).memory_id == memory_id


def _forgotten_version(hrm: Hrm, memory_id: str) -> int:
    rows, last = hrm.rows, hrm.rows.last_of(memory_id)
    if last == NO_ROW:
        raise NotFound(f"there is no memory {memory_id!r}. One that was erased or pruned is gone")
    forgotten = rows.flags.values[last] & FORGET
    row: int = rows.previous.values[last] if forgotten else last
    if rows.expires_at.values[row] <= times.now():
        raise Rejected("the memory has expired. `history` has its text, to remember again")
    if not forgotten:
        raise Rejected("the memory is not forgotten")
    return row


def _target(hrm: Hrm, request: Rollback, last_seq: int) -> int:
    now, moment = times.now(), events.moment_of(request.to, "to", upper=True)
    if (request.to_seq or 0) > last_seq:
        raise InvalidInput(f"to_seq is past the end of the log, {last_seq}")
    return View(hrm, now, Scope(known_at=moment, as_of_seq=request.to_seq, at=now)).seq


def _reply(hrm: Hrm, to_seq: int, from_seq: int, seq: int) -> RolledBack:
    now = times.now()
    target, start = (View(hrm, now, Scope(as_of_seq=cut, at=now)) for cut in (to_seq, from_seq))
    return RolledBack(*undoing.counts(target, start), seq, to_seq, from_seq)
