"""Keeping the repeat of a slow write from running beside it.

A client that hears nothing sends its request again, perhaps to another replica. The repeat waits
for the first to end, and then finds the work done. This saves work and duplicates in the log, but
is no fence: the fold's event ids are what make a write count once.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import nats.errors

from reverie.protocol import subjects
from reverie.protocol.errors import Unavailable
from reverie.protocol.ids import key_of
from reverie_engine.log.bus import Bus

_ANSWER_SECONDS = 2.0
_POLL_SECONDS = 0.1


class Repeats:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._running: dict[str, asyncio.Event] = {}

    @asynccontextmanager
    async def alone(self, name: str, *, among_replicas: bool) -> AsyncIterator[None]:
        """Entered once no other request of this name is under way."""
        while other := self._running.get(name):
            await other.wait()
        ended = self._running[name] = asyncio.Event()
        try:
            async with AsyncExitStack() as stack:
                if among_replicas:
                    await stack.enter_async_context(self._claimed(name))
                yield
        finally:
            del self._running[name]
            ended.set()

    @asynccontextmanager
    async def _claimed(self, name: str) -> AsyncIterator[None]:
        subject = subjects.running(key_of(name.encode()).hex())
        with suppress(Unavailable):  # nobody runs it, or whoever does is stuck
            while True:
                await self._bus.request(subject, b"", _ANSWER_SECONDS, "another replica")
                await asyncio.sleep(_POLL_SECONDS)
        subscription = await self._bus.answer_pings(subject)
        try:
            yield
        finally:
            with suppress(nats.errors.Error):  # the connection has closed
                await subscription.unsubscribe()
