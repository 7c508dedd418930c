"""Follows the substrate's log, answers for its state, and publishes Φ."""

import asyncio
from contextlib import suppress

import msgspec

from reverie.client.tasks import wait_at_most
from reverie.protocol import admin, paging, subjects
from reverie.protocol.admin import Figures, Rejections, ServiceStatus, Timeline
from reverie.protocol.errors import Unavailable
from reverie.protocol.events import moment_of
from reverie.protocol.verb import Request
from reverie.protocol.verbs import Verbs
from reverie_engine.log import streams
from reverie_engine.log.bus import Bus
from reverie_engine.log.follower import Follower
from reverie_engine.messages import Checkpoint, Message
from reverie_engine.serving.rejections import page_of
from reverie_engine.serving.server import Server, run_together
from reverie_engine.storage import substrate_history
from reverie_engine.substrate.collective import Collective
from reverie_services.substrate.timeline import timeline

_REPORT_GAP_SECONDS = 0.25
_HEARTBEAT_SECONDS = 30


class Substrate:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._collective = Collective()
        self._changed = asyncio.Event()
        self._timeline: tuple[int, Timeline] | None = None
        self.follower = Follower(bus, streams.SUBSTRATE, self._load, self._apply)

    async def _load(self) -> Checkpoint:
        self._collective, position = await substrate_history.load(self._bus)
        self._timeline = None
        self._changed.set()
        return position

    def _apply(self, messages: list[Message]) -> None:
        self._collective.apply(messages)
        self._changed.set()

    async def report(self) -> None:
        while True:
            await wait_at_most(_HEARTBEAT_SECONDS, self._changed.wait())
            self._changed.clear()
            if self.follower.problem is None:
                with suppress(Unavailable):  # the next report says the same
                    body = msgspec.json.encode(self._collective.status())
                    await self._bus.send(subjects.PHI, body)
            await asyncio.sleep(_REPORT_GAP_SECONDS)

    async def state(self, _: str, request: admin.Moment) -> admin.SubstrateStatus:
        await self.follower.fresh()
        at = moment_of(request.at, "at", upper=True)
        if at is None or at >= self._collective.tally.latest_ts:
            return self._collective.status()
        return (await substrate_history.load(self._bus, at))[0].status()

    async def timeline(self, _: str, request: Request) -> Timeline:
        seq = await self.follower.fresh()
        if self._timeline is None or self._timeline[0] != seq:
            self._timeline = seq, await timeline(self._bus)
        return self._timeline[1]

    async def rejected(self, _: str, request: admin.RejectedPage) -> Rejections:
        await self.follower.fresh()
        sign, after = -1 if request.order == "newest" else 1, paging.position(request.cursor)
        kept = self._collective.tally.rejections[::sign]
        rest = (one for one in kept if not after or sign * one.seq > sign * after)
        return await page_of(self._bus, streams.SUBSTRATE, rest, request)

    async def status(self) -> ServiceStatus:
        state, problem = self._collective.status(), self.follower.problem
        figures: Figures = {"wavefronts": state.wavefronts, "phi": state.phi}
        return ServiceStatus("substrate", problem is None, problem, figures)


async def run(bus: Bus) -> None:
    await streams.prepare(bus)
    substrate = Substrate(bus)
    async with Server(bus, "substrate") as server:
        await server.serve(Verbs.substrate, substrate.state)
        await server.serve(Verbs.substrate_rejected, substrate.rejected)
        await server.serve(Verbs.substrate_timeline, substrate.timeline)
        await server.report(substrate.status, needs=[streams.SUBSTRATE])
        await run_together(substrate.follower.run(), substrate.report())
