"""Which of a shard's agents are in memory.

Under a budget, the idle ones leave, and come back from their snapshots and the log when they are
asked about or written to. An HRM that has just been loaded may be ahead of the shared tail, or
behind it: so messages are held while it loads, and skipped up to where it stands.
"""

import asyncio
import time
from collections.abc import Callable, Iterator

import numpy as np
import structlog
from msgspec import Struct

from reverie.protocol import subjects, times
from reverie.protocol.errors import described
from reverie.protocol.events import NameEvent, RetentionEvent
from reverie.protocol.vectors import Space
from reverie_engine.hrm.rows import ERASED
from reverie_engine.hrm.stand_ins import Expected
from reverie_engine.hrm.tables import Hrm, Progress
from reverie_engine.hrm.view import View
from reverie_engine.log import integrity, streams
from reverie_engine.log.bus import Bus
from reverie_engine.messages import START, Checkpoint, Message
from reverie_engine.reading import memories
from reverie_engine.serving.sharding import Shard
from reverie_engine.storage.projection import Projection, logged_agents

IDLE_SECONDS = 5.0
_FEW_ERASED = 1000  # rows
_RETURNING = "loading an agent"
_BYTES_AN_EVENT = 1000  # only to size the groups that are loaded at a start
_BYTES_AN_AGENT = 40_000  # its objects, apart from the columns' contents

log = structlog.get_logger()


class Summary(Struct):
    """What can be said of an agent without its HRM."""

    count: int
    rejected: int
    progress: Progress
    name: str | None
    retention: RetentionEvent | None


class AgentCache:
    """`on_change` sees each HRM that was loaded or changed. `is_busy` keeps one from leaving."""

    def __init__(
        self,
        bus: Bus,
        space: Space,
        shard: Shard,
        budget: int | None,
        on_change: Callable[[Hrm], None],
        is_busy: Callable[[str], bool],
    ) -> None:
        self._bus, self._shard, self._budget = bus, shard, budget
        self._on_change, self._is_busy = on_change, is_busy
        self.projection = Projection(bus, space)
        self.projection.on_change = self._changed
        self.hrms = self.projection.hrms
        self.away: dict[str, Summary] = {}
        self.t3 = START  # where to follow T3_MEMORY from
        self.from_snapshots = 0
        self._used: dict[str, float] = {}  # least recently first
        self._sizes: dict[str, int] = {}
        self._floors: dict[str, int] = {}
        self._held: dict[str, tuple[list[Message], list[Message]]] = {}
        self._returning: dict[str, asyncio.Task[None]] = {}
        self._written_while_away: set[str] = set()
        self._loads = asyncio.Semaphore(4)

    async def load(self) -> Checkpoint:
        """The position from which to follow the log."""
        await integrity.audit(self._bus, streams.MEMORY)
        self.t3 = await streams.head(self._bus, streams.T3)
        position = await streams.head(self._bus, streams.MEMORY)
        for group in self._groups(await logged_agents(self._bus)):
            await self._bring(group)
            self.tidy(idle_seconds=0)
        return position

    async def hrm(self, agent: str) -> Hrm:
        while agent in self.away:
            await asyncio.shield(self._return(agent))
        if agent in self.hrms:
            self._touch(agent)
        return self.projection.hrm(agent)

    def apply_log(self, messages: list[Message]) -> None:
        ours = []
        for message in messages:
            agent = subjects.agent_and_kind(message.subject)[0]
            if agent in self._held:
                self._held[agent][0].append(message)
            if agent in self.away:
                self._written_while_away.add(agent)
                self._return(agent)
            elif self._shard.holds(agent) and message.seq > self._floors.get(agent, 0):
                ours.append(message)
        self.projection.apply_log(ours)

    def shrink(self, hrm: Hrm) -> None:
        """If much of it is erased, loads it again without that. It goes on serving meanwhile."""
        erased = np.count_nonzero(hrm.rows.flags.view() & ERASED)
        if erased > max(_FEW_ERASED, len(hrm.rows) // 4):
            self._return(hrm.agent)

    def apply_t3(self, messages: list[Message]) -> None:
        for message in messages:
            if held := self._held.get(subjects.workspace_of(message.subject)):
                held[1].append(message)
        self.projection.apply_t3(messages)

    def tidy(self, idle_seconds: float | None = None) -> None:
        """Sends idle agents away until the rest fit the budget, and retries returns that failed."""
        for agent in self._written_while_away:
            self._return(agent)
        if self._budget is None:
            return
        excess = self.size() - self._budget
        idle_since = time.monotonic() - (IDLE_SECONDS if idle_seconds is None else idle_seconds)
        for agent, used in list(self._used.items()):
            if excess <= 0 or used > idle_since:
                break
            if not self._is_busy(agent) and agent not in self._returning:
                excess -= self._sizes[agent]
                self._send_away(agent)

    def size(self) -> int:
        """An agent is measured again only after it was used, since there may be many thousands."""
        for agent in self.hrms.keys() - self._sizes.keys():
            self._sizes[agent] = _BYTES_AN_AGENT + self.hrms[agent].size()
        return sum(self._sizes.values())

    def stop(self) -> None:
        for task in self._returning.values():
            task.cancel()

    def _changed(self, hrm: Hrm) -> None:
        if hrm.cache(Expected).missed:  # a prune overtook the tail
            self._send_away(hrm.agent)
            self._written_while_away.add(hrm.agent)
            self._return(hrm.agent)
            return
        self._touch(hrm.agent)
        self._on_change(hrm)

    def _send_away(self, agent: str) -> None:
        self.away[agent] = summary_of(self.hrms.pop(agent))
        self._sizes.pop(agent, None)
        self._used.pop(agent, None)

    def _touch(self, agent: str) -> None:
        self._sizes.pop(agent, None)
        self._used.pop(agent, None)
        self._used[agent] = time.monotonic()

    def _groups(self, events: dict[str, int]) -> Iterator[list[str]]:
        group, size = list[str](), 0
        for agent in filter(self._shard.holds, sorted(events)):
            group.append(agent)
            size += _BYTES_AN_AGENT + events[agent] * _BYTES_AN_EVENT
            if self._budget is not None and size > self._budget / 2:
                yield group
                group, size = [], 0
        if group:
            yield group

    def _return(self, agent: str) -> asyncio.Task[None]:
        def finished(task: asyncio.Task[None]) -> None:
            del self._returning[agent]
            if task.cancelled() or (error := task.exception()) is None:
                self._bus.problems.clear(_RETURNING)
            elif agent in self._written_while_away:  # `tidy` tries again; else the caller is told
                self._bus.problems.report(_RETURNING, f"{agent}: {described(error)}")
            elif agent not in self.away:
                log.warning("erased rows stay in memory", agent=agent, reason=described(error))

        if agent not in self._returning:
            self._returning[agent] = asyncio.create_task(self._bring([agent]))
            self._returning[agent].add_done_callback(finished)
        return self._returning[agent]

    async def _bring(self, agents: list[str]) -> None:
        loaded = Projection(self._bus, self.projection.space)
        held = {agent: (list[Message](), list[Message]()) for agent in agents}
        async with self._loads:
            self._held |= held
            try:
                await loaded.load(agents)
            finally:
                for agent in agents:
                    del self._held[agent]
        self.from_snapshots += len(loaded.started_from)
        self.projection.late += loaded.late
        self.hrms |= loaded.hrms
        for agent, (from_log, from_t3) in held.items():
            self.away.pop(agent, None)
            self._written_while_away.discard(agent)
            self._floors[agent] = loaded.log.seq
            self.apply_log(from_log)
            self.apply_t3(from_t3)
            if agent in self.hrms:
                self._changed(self.hrms[agent])


def summary_of(hrm: Hrm) -> Summary:
    count = memories.count(View(hrm, times.now()))
    named, retention = hrm.journal.setting(NameEvent), hrm.journal.setting(RetentionEvent)
    name = named.name if named else None
    return Summary(count, memories.rejected_count(hrm), hrm.progress, name, retention)
