"""Reading a stream in order, with nothing missed or repeated, across reconnects.

nats-py's ordered consumer drops messages on overflow, and `fetch()` is a quarter as fast. So this
sends raw pull requests to an ephemeral consumer, checks that deliveries are consecutive, and makes
a new consumer after the last applied message whenever anything looks wrong.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from types import TracebackType
from typing import Self

import msgspec
import nats.errors

from reverie.errors import Unavailable
from reverie.log.bus import QUICK_TIMEOUT, Bus
from reverie.log.connection import Frame
from reverie.log.message import START, Checkpoint, Message
from reverie.log.streams import get_message, stream_state

_BATCH = 4000
_PULL_SECONDS = 5
_PULL = msgspec.json.encode(
    {"batch": _BATCH, "max_bytes": 8 << 20, "expires": _PULL_SECONDS * 10**9}
)
_PULL_USED_UP = re.compile(rb" 408 |MaxBytes|Completed")
_STALL_SECONDS = 1.0

Apply = Callable[[list[Message]], None]


class Tail:
    """While it is entered, hands each message after `after` to `apply`, in batches.

    `verify` runs before each new consumer, and may raise to stop the tail for good.
    """

    def __init__(
        self,
        bus: Bus,
        stream: str,
        apply: Apply,
        *,
        subject: str | None = None,
        after: Checkpoint = START,
        verify: Callable[[Checkpoint], Awaitable[None]] | None = None,
        until: int = 2**63,
        bodies: bool = True,
    ) -> None:
        self.last = after  # the last message applied
        self.position = after.seq  # nothing up to here is left to apply
        self._bus, self._stream, self._subject = bus, stream, subject
        self._apply, self._verify, self._until, self._bodies = apply, verify, until, bodies
        self._arrivals: list[Message] = []
        self._delivered = self._owed = 0  # by this consumer, and of the current pull
        self._arrived = asyncio.Event()
        self._advanced = asyncio.Event()
        self._suspect = False

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._run())
        self._task.add_done_callback(lambda _: self._advanced.set())
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    def check(self) -> None:
        """Raises whatever stopped the tail, if it has stopped."""
        if self._task.done():
            raise (None if self._task.cancelled() else self._task.exception()) or Unavailable(
                "the service is stopping"
            )

    async def reach(self, seq: int) -> None:
        """Returns once every message up to the sequence is applied."""
        patience = 0.004
        while self.position < seq:
            self.check()
            before = self.position
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await self._advanced.wait()
            if self.position > before:
                patience = min(patience, 0.05)
                continue
            # The sequence may name a deleted message, or one outside our subject.
            following = await get_message(
                self._bus, self._stream, seq=before + 1, next_by_subj=self._subject or ">"
            )
            if following is None or following.seq > seq:
                self.position = max(self.position, seq)
            elif patience >= _STALL_SECONDS and self.position == before:
                self._suspect = True
                self._arrived.set()
            patience = min(patience * 2, 30)

    async def _run(self) -> None:
        while True:
            try:
                await self._consume()
            except (Unavailable, nats.errors.Error):
                await asyncio.sleep(0.2)

    async def _consume(self) -> None:
        if self._verify:
            await self._verify(self.last)
        config = {
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": self.position + 1,
            "filter_subject": self._subject or "",
            "ack_policy": "none",
            "headers_only": not self._bodies,
            "inactive_threshold": 120 * 10**9,
            "mem_storage": True,
            "num_replicas": 1,
        }
        request = {"stream_name": self._stream, "config": config}
        name = (
            await self._bus.jetstream(f"CONSUMER.CREATE.{self._stream}", request, QUICK_TIMEOUT)
        )["name"]
        consumer = f"{self._stream}.{name}"
        subscription = await self._bus.nats.subscribe_raw(self._bus.nats.new_inbox(), self._receive)
        try:
            await self._pull(f"$JS.API.CONSUMER.MSG.NEXT.{consumer}", subscription.subject)
        finally:
            with suppress(Unavailable, nats.errors.Error):
                await subscription.unsubscribe()
                await self._bus.jetstream(f"CONSUMER.DELETE.{consumer}", timeout=1)

    async def _pull(self, subject: str, inbox: str) -> None:
        """Returns when the consumer can no longer be trusted."""
        self._arrivals, self._suspect, self._delivered, self._owed = [], False, 0, 0
        reconnects = self._bus.nats.stats["reconnects"]
        while True:
            arrivals, self._arrivals = self._arrivals, []
            trusted = not self._suspect and self._bus.nats.stats["reconnects"] == reconnects
            reached = arrivals[-1].seq if arrivals else self.position
            if trusted and self._owed <= 0 and reached < self._until:
                self._owed = _BATCH
                await self._bus.send(subject, _PULL, inbox)
                await asyncio.sleep(0)  # lets the request out, so that the server works meanwhile
            if messages := [one for one in arrivals if self.position < one.seq <= self._until]:
                self._commit(messages)
            if not trusted:
                return
            try:
                async with asyncio.timeout(_PULL_SECONDS + 2):
                    await self._arrived.wait()
            except TimeoutError:
                return
            self._arrived.clear()

    def _commit(self, messages: list[Message]) -> None:
        self._apply(messages)
        self.last = Checkpoint(messages[-1].seq, messages[-1].stored_ns)
        self.position = self.last.seq
        self._advanced.set()
        self._advanced = asyncio.Event()

    def _receive(self, frames: list[Frame]) -> None:
        self._arrived.set()
        if not frames[0][1]:  # a status, which has headers and so comes alone
            self._owed = 0
            self._suspect = self._suspect or not _PULL_USED_UP.search(frames[0][3] or b"")
        elif not self._suspect:
            self._delivered, self._owed = self._delivered + len(frames), self._owed - len(frames)
            try:
                self._arrivals += _messages(frames, self._delivered)
            except (IndexError, ValueError):
                self._suspect = True


def _messages(frames: list[Frame], delivered: int) -> list[Message]:
    """Raises unless these are a consumer's deliveries, and none before them was lost."""
    acks = [reply.split(b".") for _, reply, _, _ in frames]
    at = 5 if len(acks[-1]) == 9 else 7  # of the sequence; then the delivery's number and time
    if int(acks[-1][at + 1]) != delivered:  # the numbers only rise, so the last speaks for all
        raise ValueError("a delivery was lost")
    return [
        Message(int(ack[at]), int(ack[at + 2]), subject.decode("utf-8", "replace"), data)
        for ack, (subject, _, data, _) in zip(acks, frames, strict=True)
    ]


async def read(
    bus: Bus,
    stream: str,
    apply: Apply,
    *,
    subject: str | None = None,
    after: Checkpoint = START,
    until: int | None = None,
    bodies: bool = True,
) -> Checkpoint:
    """The last checkpoint, after applying what the stream holds now or up to `until`."""
    if until is None:
        until = (await stream_state(bus, stream)).last_seq
    if until <= after.seq:
        return after
    tail = Tail(bus, stream, apply, subject=subject, after=after, until=until, bodies=bodies)
    async with tail:
        await tail.reach(until)
    return tail.last
