"""Reading a stream in order, with nothing missed or repeated, across reconnects.

nats-py's ordered consumer drops messages on overflow, and `fetch()` is a quarter as fast. So this
sends raw pull requests to an ephemeral consumer, checks that deliveries are consecutive, and makes
a new consumer after the last applied message whenever anything looks wrong. It tries for ever, but
once consumers keep failing, those who wait for it are told why, and so is the service's status.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

import msgspec
import nats.errors

from reverie.client.tasks import cancel_all, wait_at_most
from reverie.protocol.errors import Unavailable
from reverie_engine.log.bus import QUICK_TIMEOUT, Bus
from reverie_engine.log.fast_client import Frame
from reverie_engine.log.streams import get_message, stream_state
from reverie_engine.messages import START, Checkpoint, Message

_BATCH = 4000
_PULL_SECONDS = 5
_PULL = {"max_bytes": 8 << 20, "expires": _PULL_SECONDS * 10**9}
_PULL_USED_UP = re.compile(rb" 408 |MaxBytes|Completed")
_STALL_SECONDS = 1.0
_FAILING_SECONDS = 3.0  # longer than a reconnection or an election

Apply = Callable[[list[Message]], object]


class Tail:
    """While it is entered, hands each message after `after` to `apply`, in batches.

    `verify` runs before each new consumer, and may raise to stop the tail for good. A slow `apply`
    takes a small `batch`, since nothing else runs meanwhile.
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
        batch: int = _BATCH,
    ) -> None:
        self.last = after  # the last message applied
        self.position = after.seq  # nothing up to here is left to apply
        self._bus, self._stream, self._subject = bus, stream, subject
        self._apply, self._verify, self._until, self._bodies = apply, verify, until, bodies
        self._arrivals: list[Message] = []
        self._delivered = self._owed = 0  # by this consumer, and of the current pull
        self._arrived = asyncio.Event()
        self._advanced = asyncio.Event()
        self._batch = batch
        self._doubt: str | None = None  # why the consumer can no longer be trusted
        self._failing_since: float | None = None
        self.failure: str | None = None  # once consumers have failed for a while
        self._work = f"reading {stream}"

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._run())
        self._task.add_done_callback(lambda _: self._advanced.set())
        return self

    async def __aexit__(self, *_: object) -> None:
        await cancel_all([self._task])
        self._working()

    def check(self) -> None:
        """Raises whatever stopped the tail, if it has stopped."""
        if self._task.done():
            error = None if self._task.cancelled() else self._task.exception()
            raise error or Unavailable("the service is stopping")

    async def reach(self, seq: int) -> None:
        """Returns once every message up to the sequence is applied."""
        patience = 0.004
        while self.position < seq:
            self.check()
            before = self.position
            await wait_at_most(patience, self._advanced.wait())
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
                if self.failure:
                    raise Unavailable(f"cannot read {self._stream}: {self.failure}")
                self._doubt = self._doubt or "the server delivers nothing"
                self._arrived.set()
            patience = min(patience * 2, 4)

    async def _run(self) -> None:
        while True:
            try:
                reason = await self._consume()
            except (Unavailable, nats.errors.Error) as error:
                reason = str(error)
            if self._failing_since is None:
                self._failing_since = time.monotonic()
                continue
            if time.monotonic() - self._failing_since > _FAILING_SECONDS:
                self.failure = reason
                self._bus.problems.report(self._work, reason)
            await asyncio.sleep(0.2)

    def _working(self) -> None:
        if self.failure:
            self._bus.problems.clear(self._work)
        self._failing_since = self.failure = None

    async def _consume(self) -> str:
        """Why the consumer was given up."""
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
        made = await self._bus.jetstream(f"CONSUMER.CREATE.{self._stream}", request, QUICK_TIMEOUT)
        consumer = f"{self._stream}.{made['name']}"
        self._batch = min(self._batch, made["config"].get("max_batch") or self._batch)
        subscription = await self._bus.nats.subscribe_raw(self._bus.nats.new_inbox(), self._receive)
        try:
            return await self._pull(f"$JS.API.CONSUMER.MSG.NEXT.{consumer}", subscription.subject)
        finally:
            with suppress(Unavailable, nats.errors.Error):  # the server drops an idle consumer
                await subscription.unsubscribe()
                await self._bus.jetstream(f"CONSUMER.DELETE.{consumer}", timeout=1)

    async def _pull(self, subject: str, inbox: str) -> str:
        """Returns when the consumer can no longer be trusted, with the reason."""
        self._arrivals, self._doubt, self._delivered, self._owed = [], None, 0, 0
        pull = msgspec.json.encode(_PULL | {"batch": self._batch})
        reconnects = self._bus.nats.stats["reconnects"]
        while True:
            arrivals, self._arrivals = self._arrivals, []
            renewed = self._bus.nats.stats["reconnects"] != reconnects
            doubt = "the connection was lost" if renewed else self._doubt
            reached = arrivals[-1].seq if arrivals else self.position
            if not doubt and self._owed <= 0 and reached < self._until:
                self._owed = self._batch
                await self._bus.send(subject, pull, inbox)
                await asyncio.sleep(0)  # lets the request out, so that the server works meanwhile
            if messages := [one for one in arrivals if self.position < one.seq <= self._until]:
                self._commit(messages)
            if doubt:
                return doubt
            try:
                async with asyncio.timeout(_PULL_SECONDS + 2):
                    await self._arrived.wait()
            except TimeoutError:
                return "the server does not answer a pull"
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
            status = frames[0][3] or b""
            if _PULL_USED_UP.search(status):
                self._working()
            else:
                self._doubt = status.partition(b"\r")[0].decode(errors="replace") or "no status"
        elif not self._doubt:
            self._delivered, self._owed = self._delivered + len(frames), self._owed - len(frames)
            try:
                self._arrivals += _messages(frames, self._delivered)
                self._working()
            except (IndexError, ValueError):
                self._doubt = "a delivery was lost"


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
