"""Snapshots what has changed on a schedule, and erases when recall says that there is work."""

import asyncio
from contextlib import suppress

import structlog
from nats.aio.msg import Msg

from reverie.client.tasks import stop
from reverie.protocol import subjects, times
from reverie.protocol.admin import Figures, ServiceStatus
from reverie.protocol.errors import ReverieError, described
from reverie.protocol.ids import is_agent
from reverie_engine import settings
from reverie_engine.log import streams
from reverie_engine.log.bus import Bus
from reverie_engine.log.lease import under_lease
from reverie_engine.serving.server import Server
from reverie_engine.storage import snapshots, snapshotting, substrate_history
from reverie_services.replay.eraser import Erasure

YIELDS_CPU = True
_RETRY_SECONDS = 30
_ERASURE_RETRY_SECONDS = 0.5
_AFTER_ERASURE_SECONDS = 3.0  # erasures come in runs, and each would take the new snapshot too
_ERASURES_AT_ONCE = 32  # each may hold its agent's HRM
_SNAPSHOTS = "taking snapshots"

log = structlog.get_logger()


class Replay:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._interval = settings.snapshot_interval()
        self._keep = settings.snapshots_kept()
        self._erasing: dict[str, asyncio.Task[None]] = {}
        self._replacing: dict[str, asyncio.Task[None]] = {}  # snapshots that erasures took
        self._room, self._turns = asyncio.Semaphore(_ERASURES_AT_ONCE), asyncio.Lock()
        self._one_snapshot = asyncio.Lock()
        self._snapshots = self._erased = 0

    async def status(self) -> ServiceStatus:
        figures: Figures = {"snapshots": self._snapshots, "erased": self._erased}
        return ServiceStatus("replay", True, None, figures)

    async def ask_to_erase(self, message: Msg) -> ServiceStatus:
        agent = message.subject.rpartition(".")[2]
        if is_agent(agent) and agent not in self._erasing:
            self._erasing[agent] = asyncio.create_task(self._erase(agent))
        return await self.status()

    async def stop(self) -> None:
        await asyncio.gather(*map(stop, [*self._erasing.values(), *self._replacing.values()]))

    async def _erase(self, agent: str) -> None:
        """Tries until a run succeeds, if only by finding that another replica did the work."""
        erasure = Erasure(self._bus, agent, self._turns)
        replacing = self._replacing.pop(agent, None)
        if replacing:
            await stop(replacing)
        while True:
            with self._bus.problems.attempt(f"erasing for {agent}"):
                async with self._room:
                    deleted = await erasure.run()
                self._erased += deleted
                break
            await asyncio.sleep(_ERASURE_RETRY_SECONDS)
        del self._erasing[agent]
        if replacing or erasure.took_every_snapshot:
            self._replacing[agent] = asyncio.create_task(self._replace_snapshot(agent))

    async def _replace_snapshot(self, agent: str) -> None:
        """So that the next start is as quick as before. If this fails, the schedule sees to it."""
        await asyncio.sleep(_AFTER_ERASURE_SECONDS)
        try:
            async with self._one_snapshot:
                await snapshotting.snapshot_agents(self._bus, [agent], self._keep, self._count)
        except Exception as error:
            log.warning("no snapshot after an erasure", agent=agent, reason=described(error))
        self._replacing.pop(agent, None)

    async def snapshot_on_schedule(self) -> None:
        if not self._interval:
            return
        changes, delay = snapshotting.ChangedAgents(self._bus), self._interval
        with suppress(ReverieError):  # then it waits a whole interval
            delay -= await self._seconds_since_last_round()
        try:
            while True:
                await asyncio.sleep(delay)
                delay = min(self._interval, _RETRY_SECONDS)
                with self._bus.problems.attempt(_SNAPSHOTS):
                    agents = await changes.agents()
                    await snapshotting.snapshot_agents(self._bus, agents, self._keep, self._count)
                    if stored := await substrate_history.snapshot(self._bus, if_changed=True):
                        self._count(stored)
                    delay = self._interval
        finally:
            self._bus.problems.clear(_SNAPSHOTS)

    async def _seconds_since_last_round(self) -> float:
        """So that a machine that restarts more often than the interval still gets snapshots."""
        latest = (await streams.head(self._bus, streams.SNAPSHOTS)).stored_ns
        if not latest:
            first = await streams.get_message(self._bus, streams.MEMORY, seq=1, next_by_subj=">")
            latest = first.stored_ns if first else times.now() * 1000
        return max(0, times.now() / times.SECOND - latest / 10**9)

    def _count(self, stored: snapshots.Stored) -> None:
        self._snapshots += 1


async def run(bus: Bus) -> None:
    await streams.prepare(bus)
    replay = Replay(bus)
    try:
        async with Server(bus, "replay") as server:
            await server.on(subjects.erasure("*"), replay.ask_to_erase)
            await server.report(replay.status, [streams.MEMORY, streams.T3, streams.SNAPSHOTS])
            await under_lease(bus, "snapshots", replay.snapshot_on_schedule)
            await asyncio.Event().wait()
    finally:
        await replay.stop()
