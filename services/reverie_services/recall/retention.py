"""`retention` and `prune`, and pruning in the background."""

import asyncio
import uuid

from msgspec import Struct

from reverie.protocol import events, subjects, times
from reverie.protocol.decoding import decode
from reverie.protocol.errors import Rejected
from reverie.protocol.ids import is_agent
from reverie.protocol.times import DAY, NEVER, SECOND, kept_for
from reverie.protocol.upkeep import Policy, Prune, Pruned, Retention
from reverie_engine import settings
from reverie_engine.hrm.pruning import Selection
from reverie_engine.hrm.rows import NO_ROW
from reverie_engine.hrm.tables import Hrm, Progress
from reverie_engine.log import streams
from reverie_services.recall.live import Live
from reverie_services.recall.writer import ID_IN_USE, Writer

_ROUND_SECONDS = 5.0
_LONGEST_WAIT = DAY // 24  # for an agent that is never idle


class _Limits(Struct):
    keep_history: str
    keep_memories: str

    @classmethod
    def of(cls, own: events.RetentionEvent | None) -> "_Limits":
        own = own or events.RetentionEvent()
        history = own.keep_history or settings.keep_history()
        return cls(history, own.keep_memories or settings.keep_memories())

    def spans(self) -> list[int | None]:
        return [kept_for(text, "retention") for text in (self.keep_history, self.keep_memories)]

    def select(self, hrm: Hrm, now: int, through_seq: int = NEVER) -> Selection:
        history, memories = (None if span is None else now - span for span in self.spans())
        return Selection(hrm, history, memories, through_seq)

    def grace(self) -> int | None:
        """Each prune costs a snapshot, so what is due may wait this long for more."""
        shortest = min((span for span in self.spans() if span is not None), default=None)
        return None if shortest is None else min(max(shortest // 10, SECOND), DAY)


class Retainer:
    def __init__(self, live: Live, writer: Writer) -> None:
        self._live, self._writer = live, writer
        self._idle = round(settings.idle_before["prune"]() * SECOND)
        self._looked: dict[str, tuple[int, int]] = {}  # at which sequence, and when
        _Limits.of(None)  # so that a bad setting stops the start

    async def retention(self, agent: str, request: Retention) -> Policy:
        hrm = await self._live.fresh(agent)
        if request.keep_history or request.keep_memories:
            before = hrm.journal.setting(events.RetentionEvent) or events.RetentionEvent()
            event = events.RetentionEvent(
                _chosen(request.keep_history, before.keep_history),
                _chosen(request.keep_memories, before.keep_memories),
                event_id=request.event_id,
            )
            event.check()
            await self._writer.note(agent, event)
            hrm = await self._live.hrm(agent)
        limits, horizon = _limits_of(hrm), hrm.progress.horizon
        prunable = limits.select(hrm, times.now()).count
        since = times.to_datetime(horizon.ts) if horizon else None
        return Policy(limits.keep_history, limits.keep_memories, prunable, since, hrm.progress.seq)

    async def prune(self, agent: str, request: Prune) -> Pruned:
        hrm = await self._live.fresh(agent, writing=True)
        if not request.dry_run and (seq := hrm.applied_at(request.event_id)) is not None:
            return await self._repeat_reply(abs(seq))
        return await self._prune(hrm, _limits_of(hrm).select(hrm, times.now()), request)

    async def _prune(self, hrm: Hrm, chosen: Selection, request: Prune) -> Pruned:
        event = chosen.event()
        if request.dry_run or not event.versions:
            return Pruned(event.versions, hrm.progress.seq, event.memories)
        event.event_id = request.event_id or str(uuid.uuid4())
        outcome = await self._writer.write_one(hrm.agent, event)
        return Pruned(event.versions, outcome.seq, event.memories)

    async def _repeat_reply(self, seq: int) -> Pruned:
        message = await streams.get_message(self._live.bus, streams.MEMORY, seq=seq)
        if message is None or subjects.agent_and_kind(message.subject)[1] != "prune":
            raise Rejected(ID_IN_USE)
        event = decode(message.data, events.PruneEvent)
        return Pruned(event.versions, seq, event.memories)

    async def prune_in_background(self) -> None:
        live = self._live
        while True:
            await asyncio.sleep(min(max(self._idle / SECOND / 4, 0.02), _ROUND_SECONDS))
            for agent in [] if live.follower.problem else [*live.agents.hrms, *live.agents.away]:
                if self._may_be_due(agent):
                    with live.bus.problems.attempt(f"pruning {agent}"):
                        await self._prune_if_overdue(agent)

    def _may_be_due(self, agent: str) -> bool:
        """It waits for a pause, so that it does not cut into an import of old events."""
        agents, progress, own = self._live.agents, Progress(), None
        if hrm := agents.hrms.get(agent):
            progress, own = hrm.progress, hrm.journal.setting(events.RetentionEvent)
        elif summary := agents.away.get(agent):
            progress, own = summary.progress, summary.retention
        grace, now = _Limits.of(own).grace(), times.now()
        if grace is None or not is_agent(agent):
            return False
        seq, looked_at = self._looked.setdefault(agent, (0, now))
        if now - progress.stored_at < self._idle:
            return now - looked_at > _LONGEST_WAIT
        return seq != progress.seq or now - looked_at > grace

    async def _prune_if_overdue(self, agent: str) -> None:
        hrm, now = await self._live.fresh(agent, writing=True), times.now()
        limits, seq = _limits_of(hrm), hrm.progress.seq
        since = now - (limits.grace() or 0)
        through_seq = _before_backdated_endings(hrm, since)
        if limits.select(hrm, since, through_seq).count:
            await self._prune(hrm, limits.select(hrm, now, through_seq), Prune())
        self._looked[agent] = seq, now


def _limits_of(hrm: Hrm) -> _Limits:
    return _Limits.of(hrm.journal.setting(events.RetentionEvent))


def _chosen(given: str | None, before: str | None) -> str | None:
    period = (given or "").strip().lower() or before
    return None if period == "default" else period


def _before_backdated_endings(hrm: Hrm, since: int) -> int:
    """The position before the first event since then that ended, in the past, what was stored.

    That may be a mistake, and there should be time to roll it back.
    """
    rows = hrm.rows
    stored_at, previous = rows.stored_at.view(), rows.previous.view()
    backdated = (stored_at >= since) & (rows.ts.view() < since) & (previous != NO_ROW)
    found = rows.seq.view()[backdated & (stored_at[previous] < since)]
    return int(found[0]) - 1 if len(found) else NEVER
