"""Every agent's HRM, kept up with the log, with its new rows announced."""

import asyncio
from contextlib import suppress

import structlog

from reverie.api.server import run_together
from reverie.embedding.embedder import Embedder
from reverie.errors import InvalidInput, Unavailable
from reverie.hrm.medium import Hrm
from reverie.log import state, streams, subjects
from reverie.log.bus import Bus
from reverie.log.follower import Follower
from reverie.log.message import START, Checkpoint, Message
from reverie.replay.projection import SPACE_KEY, Projection
from reverie_services.recall.announcer import Announcer

_WATCH_SECONDS = 1.0
_SHORT_BACKLOG = 32
_MOMENT_SECONDS = 0.25
log = structlog.get_logger()


class Live:
    def __init__(self, bus: Bus, embedder: Embedder) -> None:
        self.bus, self.embedder = bus, embedder
        self.projection = Projection(bus, embedder.space)
        self.announcer = Announcer(bus, embedder)
        self._erasing: dict[str, asyncio.Task[None]] = {}
        self.follower = Follower(
            bus, streams.MEMORY, self._load, self._apply, lambda: bool(self._erasing)
        )

    async def run(self) -> None:
        try:
            await run_together(self.follower.run(), self._watch_t3())
        finally:
            await self._stop_work()

    async def fresh(self, agent: str, after_seq: int | None = None) -> Hrm:
        """The agent's HRM, with every write that was acknowledged before this call."""
        last_seq = await self.follower.fresh()
        hrm = self.projection.hrm(agent)
        if after_seq:
            if after_seq > last_seq:
                raise InvalidInput(f"after_seq is past the end of the log, {last_seq}")
            await self.announcer.reach(hrm, after_seq)
        return hrm

    async def let_vectors_follow(self, hrm: Hrm, *, facts_only: bool = False) -> None:
        """Waits a moment for a short backlog, so that a read just after a write is complete."""
        seq = hrm.progress.last_fact_seq if facts_only else hrm.progress.seq
        if 0 < self.announcer.waiting(hrm.agent) <= _SHORT_BACKLOG and not self.announcer.problem:
            with suppress(TimeoutError):
                async with asyncio.timeout(_MOMENT_SECONDS):
                    await self.announcer.reach(hrm, seq)

    async def _load(self) -> Checkpoint:
        await self._stop_work()
        projection = self.projection = Projection(self.bus, self.embedder.space)
        await projection.load()
        await state.put(self.bus, SPACE_KEY, projection.space)
        projection.on_change = self._on_change
        for hrm in projection.hrms.values():
            self._on_change(hrm)
        log.info("loaded", agents=len(projection.hrms), from_snapshots=len(projection.started_from))
        return projection.log

    def _apply(self, messages: list[Message]) -> None:
        self.projection.apply_log(messages)

    def _on_change(self, hrm: Hrm) -> None:
        self.announcer.wake(hrm)
        if hrm.progress.erasures and hrm.agent not in self._erasing:
            self._erasing[hrm.agent] = asyncio.create_task(self._see_erasure_through(hrm))

    async def _stop_work(self) -> None:
        for task in self._erasing.values():
            task.cancel()
        self._erasing.clear()
        await self.announcer.stop()

    async def _see_erasure_through(self, hrm: Hrm) -> None:
        """Asks the replay service, again and again, until the log says that it has finished."""
        while hrm.progress.erasures:
            with suppress(Unavailable):
                await self.announcer.reach(hrm, hrm.progress.last_erasure)
                await self.bus.send(subjects.erasure(hrm.agent))
            await asyncio.sleep(0.25)
        del self._erasing[hrm.agent]

    async def _watch_t3(self) -> None:
        """Announces everything again if T3_MEMORY is deleted or purged."""
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            projection = self.projection
            if self.follower.problem or not projection.hrms:
                continue
            with suppress(Unavailable):
                head = await streams.head(self.bus, streams.T3)
                if not head.seq and await streams.declare_streams(self.bus, [streams.T3]):
                    lost = True
                else:
                    lost = not await streams.still_has(self.bus, streams.T3, projection.t3)
                projection.t3 = START if lost else head
                if lost and projection is self.projection:
                    log.warning("T3_MEMORY was lost; announcing every memory again")
                    await self.announcer.stop()
                    for hrm in projection.hrms.values():
                        hrm.announced.view()[:] = False
                        self.announcer.wake(hrm)
