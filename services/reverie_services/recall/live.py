"""The projection, kept up with the log."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from reverie.embedding.embedder import Embedder
from reverie.errors import InvalidInput
from reverie.hrm.medium import Hrm
from reverie.log import streams
from reverie.log.bus import Bus
from reverie.log.tail import Tail
from reverie.replay.projection import Projection
from reverie_services.recall.announcer import Announcer


class Live:
    def __init__(self, bus: Bus, embedder: Embedder) -> None:
        self.bus, self.embedder = bus, embedder
        self.projection = Projection(embedder.space)
        self.announcer = Announcer(bus, embedder)

    @asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        await self.projection.load(self.bus)
        self.projection.on_change = self.announcer.wake
        for hrm in self.projection.hrms.values():
            self.announcer.wake(hrm)
        self.tail = Tail(
            self.bus, streams.MEMORY, self.projection.apply_log, after=self.projection.log
        )
        try:
            async with self.tail:
                yield
        finally:
            await self.announcer.stop()

    async def fresh(self, agent: str, after_seq: int | None = None) -> Hrm:
        """The agent's HRM, with every write that was acknowledged before this call."""
        state = await streams.stream_state(self.bus, streams.MEMORY)
        await self.tail.reach(state.last_seq)
        hrm = self.projection.hrm(agent)
        if after_seq:
            if after_seq > state.last_seq:
                raise InvalidInput(f"after_seq is past the end of the log, {state.last_seq}")
            await self.announcer.reach(hrm, after_seq)
        return hrm

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(1)
            self.tail.check()
