"""A shard's HRMs, kept up with the log and with T3_MEMORY."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

import structlog

from reverie.client.tasks import cancel_all, wait_at_most
from reverie.protocol import subjects
from reverie.protocol.errors import Busy, InvalidInput, ReverieError, Unavailable
from reverie.protocol.vectors import PROBE
from reverie_engine import settings
from reverie_engine.embedding.embedder import Embedder
from reverie_engine.embedding.vectors import QueryVector
from reverie_engine.hrm.tables import Hrm
from reverie_engine.log import state, streams
from reverie_engine.log.bus import Bus
from reverie_engine.log.follower import Follower
from reverie_engine.log.lease import under_lease
from reverie_engine.log.tail import Tail
from reverie_engine.messages import START, Checkpoint, Message
from reverie_engine.serving.server import run_together
from reverie_engine.serving.sharding import Shard
from reverie_engine.storage.projection import SPACE_KEY, close_finished_erasures
from reverie_services.recall.agent_cache import AgentCache
from reverie_services.recall.announcer import Announcer, forget_announcements
from reverie_services.recall.stepwise import map_in_turns

_WATCH_SECONDS = 1.0
_SHORT_BACKLOG = 32
_MOMENT_SECONDS = 0.25
QUERY_SECONDS = 5
POLL_SECONDS = 0.01
_ROLLBACK_PATIENCE = 45.0  # less than a client's, so that it is told why
_REFUSED_SECONDS = 86_400  # between tries at the texts that the model refused
QUERIES = "embedding queries"
Job = Callable[[], Coroutine[Any, Any, None]]
log = structlog.get_logger()


class Live:
    def __init__(self, bus: Bus, embedder: Embedder, shard: Shard) -> None:
        self.bus, self.embedder, self.shard = bus, embedder, shard
        self.announcer = Announcer(bus, embedder)
        self._budget = settings.memory_budget()
        self._erasing: dict[str, asyncio.Task[None]] = {}
        self._following_t3: asyncio.Task[None] | None = None
        self.rolling_back: set[str] = set()  # agents, until the leader finds their rollbacks over
        self.rollback_begun = asyncio.Event()
        self.agents = self._new_cache()
        self.follower = Follower(
            bus, streams.MEMORY, self._load, self._apply, lambda: bool(self._erasing)
        )

    async def run(self, *jobs: Job) -> None:
        """Of a shard's replicas, the one that leads also does the jobs."""
        announcing = under_lease(self.bus, f"announce-{self.shard.name}", partial(self._lead, jobs))
        try:
            await run_together(self.follower.run(), announcing, self._watch(), self._watch_model())
        finally:
            await self._stop_work()

    async def hrm(self, agent: str) -> Hrm:
        """Never from a projection that is being loaded again, which would lack events."""
        await self.follower.loaded()
        return await self.agents.hrm(agent)

    async def fresh(
        self, agent: str, after_seq: int | None = None, *, writing: bool = False
    ) -> Hrm:
        """The agent's HRM, with every write that was acknowledged before this call."""
        last_seq = await self.follower.fresh()
        hrm = await self.settled(agent, writing=writing)
        if after_seq:
            if after_seq > last_seq:
                raise InvalidInput(f"after_seq is past the end of the log, {last_seq}")
            await self.announcer.reach(hrm, after_seq)
        return hrm

    async def settled(self, agent: str, *, writing: bool = False) -> Hrm:
        """A write waits for a rollback. So does a read, if another write came among it."""
        deadline = time.monotonic() + _ROLLBACK_PATIENCE
        while True:
            hrm = await self.hrm(agent)
            rollback = hrm.progress.open_rollback
            if rollback is None or not (writing or rollback.crossed):
                return hrm
            if time.monotonic() > deadline:
                raise Busy(f"a rollback of {agent} is under way; try again when it has finished")
            await asyncio.sleep(POLL_SECONDS)

    async def let_vectors_follow(self, hrm: Hrm, *, facts_only: bool = False) -> None:
        """Waits a moment for a short backlog, so that a read just after a write is complete."""
        seq = hrm.progress.last_fact_seq if facts_only else hrm.progress.seq
        if 0 < self.announcer.waiting(hrm.agent) <= _SHORT_BACKLOG and not self.announcer.problem:
            await wait_at_most(_MOMENT_SECONDS, self.announcer.reach(hrm, seq))

    async def query_vector(self, embedding: Awaitable[QueryVector]) -> QueryVector | str:
        """The vector, or why there is none."""
        try:
            async with asyncio.timeout(QUERY_SECONDS):
                vector = await embedding
        except (Unavailable, TimeoutError) as error:
            reason = str(error) or f"the model did not answer in {QUERY_SECONDS} s"
            self.bus.problems.report(QUERIES, reason)
            return reason
        self.bus.problems.clear(QUERIES)
        return vector

    async def _lead(self, jobs: tuple[Job, ...]) -> None:
        async def retry_refused() -> None:
            while True:
                while self.follower.problem:
                    await asyncio.sleep(_WATCH_SECONDS)
                await map_in_turns(self.announcer.retry_refused, [*self.agents.hrms.values()])
                await asyncio.sleep(_REFUSED_SECONDS)

        await run_together(self.announcer.lead(), retry_refused(), *(job() for job in jobs))

    async def _watch_model(self) -> None:
        """So that the status recovers with the model, and not only with the next query."""
        while True:
            await asyncio.sleep(2 * _WATCH_SECONDS)
            if self.bus.problems.of(QUERIES):
                await self.query_vector(self.embedder.query(PROBE))

    def _new_cache(self) -> AgentCache:
        return AgentCache(
            self.bus,
            self.embedder.space,
            self.shard,
            self._budget,
            self._on_change,
            lambda agent: agent in self._erasing or self.announcer.waiting(agent) > 0,
        )

    async def _load(self) -> Checkpoint:
        await self._stop_work()
        agents = self.agents = self._new_cache()
        position = await agents.load()
        await state.put_if_changed(self.bus, SPACE_KEY, self.embedder.space)
        self._following_t3 = asyncio.create_task(self._follow_t3(agents))
        log.info("loaded", agents=len(agents.hrms), from_snapshots=agents.from_snapshots)
        return position

    def _apply(self, messages: list[Message]) -> None:
        self.agents.apply_log(messages)

    def _on_change(self, hrm: Hrm) -> None:
        self.announcer.wake(hrm)
        if hrm.progress.erasures and hrm.agent not in self._erasing:
            self._erasing[hrm.agent] = asyncio.create_task(self._see_erasure_through(hrm.agent))
        if hrm.progress.open_rollback:
            self.rolling_back.add(hrm.agent)
            self.rollback_begun.set()

    async def _stop_work(self) -> None:
        self.agents.stop()
        tasks = [*self._erasing.values(), *filter(None, [self._following_t3])]
        self._erasing.clear()
        await cancel_all(tasks)
        await self.announcer.stop()

    async def _see_erasure_through(self, agent: str) -> None:
        """Asks the replay service, again and again, until it has finished."""
        while (hrm := self.agents.projection.hrm(agent)).progress.erasures:
            with self.bus.problems.attempt("erasing", Unavailable):
                await self.announcer.hurry_erases(hrm)
                await close_finished_erasures(self.bus, hrm)
                if hrm.progress.erasures:
                    await self.bus.send(subjects.erasure(agent))
            await asyncio.sleep(_MOMENT_SECONDS)
        del self._erasing[agent]
        self.agents.shrink(hrm)

    async def _follow_t3(self, agents: AgentCache) -> None:
        """Takes the vectors that another replica announces.

        Each batch waits for the log, so that its rows are here, and any erase of them is too.
        """
        arrived, arrivals = asyncio.Event(), list[Message]()

        def receive(messages: list[Message]) -> None:
            arrivals.extend(messages)
            arrived.set()

        async with Tail(self.bus, streams.T3, receive, after=agents.t3):
            while await arrived.wait():
                batch = arrivals[:]
                try:
                    await self.follower.fresh()
                except ReverieError:  # which the follower reports
                    await asyncio.sleep(_WATCH_SECONDS)
                    continue
                del arrivals[: len(batch)]
                if not arrivals:
                    arrived.clear()
                agents.apply_t3(batch)
                agents.t3 = Checkpoint(batch[-1].seq, batch[-1].stored_ns)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            if self.follower.problem:
                continue
            agents = self.agents
            agents.tidy()
            with self.bus.problems.attempt(f"checking {streams.T3}", Unavailable):
                # A replica that was paused can announce a text after its erasure has finished.
                doomed = agents.projection.late[:1000]
                await streams.delete_messages(self.bus, streams.T3, doomed)
                del agents.projection.late[: len(doomed)]
                if (agents.hrms or agents.away) and await self._t3_is_lost(agents.t3):
                    await self._announce_again(agents)

    async def _t3_is_lost(self, seen: Checkpoint) -> bool:
        missing = not (await streams.head(self.bus, streams.T3)).seq
        if missing and await streams.declare_streams(self.bus, [streams.T3]):
            return True
        return not await streams.still_has(self.bus, streams.T3, seen)

    async def _announce_again(self, agents: AgentCache) -> None:
        if agents is not self.agents or self._following_t3 is None:
            return
        log.warning("T3_MEMORY was lost; announcing every memory again")
        self._following_t3.cancel()
        await self.announcer.stop()
        agents.t3 = START
        self._following_t3 = asyncio.create_task(self._follow_t3(agents))
        for hrm in agents.hrms.values():
            forget_announcements(hrm)
            self.announcer.wake(hrm)
        if agents.away:
            self.follower.reload()
