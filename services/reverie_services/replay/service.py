"""Snapshots what has changed on a schedule, and erases when recall says that there is work."""

import asyncio
from contextlib import suppress

import structlog
from nats.aio.msg import Msg

from reverie import settings, times
from reverie.api.replies import Figures, ServiceStatus
from reverie.api.server import Server, run_together
from reverie.errors import ReverieError
from reverie.ids import is_agent
from reverie.log import streams, subjects
from reverie.log.bus import Bus
from reverie.log.lease import under_lease
from reverie.replay import keeping, snapshots
from reverie.substrate import history
from reverie_services.replay.eraser import erase

YIELDS_CPU = True
_RETRY_SECONDS = 30

log = structlog.get_logger()


class Replay:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._interval = settings.seconds("REVERIE_SNAPSHOT_INTERVAL", 3600)
        self._keep = settings.whole("REVERIE_SNAPSHOT_KEEP", keeping.DEFAULT_KEEP, least=1)
        self._to_erase: dict[str, None] = {}
        self._asked = asyncio.Event()
        self._problems: dict[str, str] = {}
        self._snapshots = self._erased = 0

    def status(self) -> ServiceStatus:
        figures: Figures = {"snapshots": self._snapshots, "erased": self._erased}
        return ServiceStatus("replay", True, "; ".join(self._problems.values()) or None, figures)

    async def ask_to_erase(self, message: Msg) -> ServiceStatus:
        if is_agent(agent := message.subject.rpartition(".")[2]):
            self._to_erase[agent] = None
            self._asked.set()
        return self.status()

    async def erase_when_asked(self) -> None:
        while await self._asked.wait():
            self._asked.clear()
            for agent in list(self._to_erase):
                try:
                    self._erased += await erase(self._bus, agent, self._keep)
                    self._problems.pop("erasure", None)
                except ReverieError as error:  # recall asks again for as long as it is open
                    self._failed("erasure", error)
                del self._to_erase[agent]

    async def snapshot_on_schedule(self) -> None:
        if not self._interval:
            return
        changes, delay = keeping.Changes(self._bus), self._interval
        with suppress(ReverieError):
            delay -= await self._seconds_since_last_round()
        while True:
            await asyncio.sleep(delay)
            try:
                agents = await changes.agents()
                await keeping.snapshot_agents(self._bus, agents, self._keep, self._count)
                if stored := await history.snapshot(self._bus, if_changed=True):
                    self._count(stored)
                self._problems.pop("snapshot", None)
                delay = self._interval
            except ReverieError as error:
                self._failed("snapshot", error)
                delay = min(self._interval, _RETRY_SECONDS)

    async def _seconds_since_last_round(self) -> float:
        """So that a machine that restarts more often than the interval still gets snapshots."""
        latest = (await streams.head(self._bus, streams.SNAPSHOTS)).stored_ns
        if not latest:
            first = await streams.get_message(self._bus, streams.MEMORY, seq=1, next_by_subj=">")
            latest = first.stored_ns if first else times.now() * 1000
        return max(0, times.now() / times.SECOND - latest / 10**9)

    def _count(self, stored: snapshots.Stored) -> None:
        self._snapshots += 1

    def _failed(self, work: str, error: ReverieError) -> None:
        problem = f"{work} is delayed: {error}"
        if self._problems.get(work) != problem:
            log.warning(f"{work} is delayed", reason=str(error))
        self._problems[work] = problem


async def run(bus: Bus) -> None:
    await streams.prepare(bus)
    replay = Replay(bus)
    async with Server(bus, "replay") as server:
        await server.on(subjects.erasure("*"), replay.ask_to_erase)
        await server.report(replay.status)
        await run_together(
            replay.erase_when_asked(), under_lease(bus, "snapshots", replay.snapshot_on_schedule)
        )
