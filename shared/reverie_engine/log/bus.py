"""A service's connection to NATS: the client's, with JetStream's API and acknowledged publishes."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import msgspec
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from reverie.client.connection import Connection, NoResponders
from reverie.protocol.errors import ReverieError, TimedOut, Unavailable, in_doubt_if
from reverie_engine.log.fast_client import FastClient, Frame

T = TypeVar("T")

JETSTREAM_TIMEOUT = 10.0
QUICK_TIMEOUT = 2.5  # for what is asked again anyway: a cluster drops requests as it changes leader
NO_STREAM = 10059

_ADVICE = {
    NO_STREAM: ". Run `reverie events init`",
    10023: ". The disk is full, or the store is at its limit (REVERIE_STORE_LIMIT)",
}
_WINDOW = 256  # publishes in flight for one caller


class JetStreamError(Unavailable):
    """The server refused a JetStream call. `number` is its `err_code`."""

    def __init__(self, error: dict[str, Any]) -> None:
        self.number: int = error.get("err_code", 0)
        super().__init__(f"JetStream: {error.get('description')}{_ADVICE.get(self.number, '')}")


class _Ack(msgspec.Struct):
    seq: int = 0
    error: dict[str, Any] | None = None


_decode_ack = msgspec.json.Decoder(_Ack).decode


class _Acks:
    """The PubAcks that one batch of publishes is waiting for."""

    def __init__(self, size: int) -> None:
        self.replies: dict[int, bytes] = {}
        self.size = size
        self.complete = asyncio.Event()


class Bus(Connection):
    nats_class = FastClient
    nats: FastClient

    def __init__(self, url: str, options: dict[str, Any]) -> None:
        super().__init__(url, options)
        self._ack_inbox = ""
        self._windows: dict[int, _Acks] = {}
        self._window_ids = itertools.count()

    async def send(self, subject: str, data: bytes = b"", reply: str = "") -> None:
        """Publishes with no acknowledgement."""
        with self._translated("NATS"):
            await self.nats.publish(subject, data, reply)

    async def jetstream(
        self, api: str, body: object = None, timeout: float = JETSTREAM_TIMEOUT
    ) -> dict[str, Any]:
        """The server's reply to `$JS.API.<api>`."""
        data = b"" if body is None else msgspec.json.encode(body)
        try:
            message = await self.request(f"$JS.API.{api}", data, timeout, "JetStream")
        except NoResponders:
            if not self.nats.is_connected:
                raise
            raise Unavailable(
                "JetStream is off on this NATS server (start it with -js), "
                "or these credentials do not reach it"
            ) from None
        reply: dict[str, Any] = msgspec.json.decode(message.data)
        if "error" in reply:
            raise JetStreamError(reply["error"])
        return reply

    async def store(self, messages: Sequence[tuple[str, bytes]]) -> list[int]:
        """The stream sequence of each (subject, data), once the server has acknowledged them all.

        They are stored in order. One inbox for all costs less than a `js.publish` task each.
        After `TimedOut` any of them may be stored, and after any other error none is.
        """
        if not self._ack_inbox:
            with self._translated("JetStream"):
                self._ack_inbox = self.nats.new_inbox()
                await self.nats.subscribe_raw(f"{self._ack_inbox}.*.*", self._on_acks)
        sequences: list[int] = []
        for start in range(0, len(messages), _WINDOW):
            with in_doubt_if(start > 0):
                acks = await self._store_window(messages[start : start + _WINDOW])
            with in_doubt_if(start > 0 or any(ack and not ack.error for ack in acks)):
                sequences += map(_acknowledged, acks)
        return sequences

    async def store_json(self, subject: str, value: object) -> int:
        """As `store`, for one value."""
        return (await self.store([(subject, msgspec.json.encode(value))]))[0]

    async def answer_pings(self, subject: str | None = None) -> Subscription:
        """Shows that this process is alive, on the subject or on a new one of its own."""

        async def answer(ping: Msg) -> None:
            await ping.respond(b"")

        return await self.nats.subscribe(subject or self.nats.new_inbox(), cb=answer)

    async def has_listener(self, subject: str) -> bool:
        """Whether someone still has `answer_pings` there, even if they are busy or paused."""
        try:
            with suppress(TimedOut):
                await self.request(subject, b"", 1, "another process")
        except NoResponders:
            return False
        return True

    async def _store_window(self, messages: Sequence[tuple[str, bytes]]) -> list[_Ack | None]:
        """The server's answer to each; None if no stream took it."""
        window_id = next(self._window_ids)
        window = self._windows[window_id] = _Acks(len(messages))
        sent = 0
        try:
            with self._translated("JetStream"):
                for subject, data in messages:
                    await self.nats.publish(subject, data, f"{self._ack_inbox}.{window_id}.{sent}")
                    sent += 1
                async with asyncio.timeout(JETSTREAM_TIMEOUT):
                    await window.complete.wait()
        except ReverieError:
            with in_doubt_if(sent > 0):
                raise
        finally:
            del self._windows[window_id]
        replies = (window.replies[index] for index in range(len(messages)))
        return [_decode_ack(reply) if reply else None for reply in replies]

    def _on_acks(self, frames: list[Frame]) -> None:
        for subject, _, data, _ in frames:
            _, window_id, index = subject.rsplit(b".", 2)
            if window := self._windows.get(int(window_id)):
                window.replies[int(index)] = data
                if len(window.replies) == window.size:
                    window.complete.set()


open_bus = Bus.open


def is_refusal(error: Exception, *numbers: int) -> bool:
    return isinstance(error, JetStreamError) and error.number in numbers


@contextmanager
def unless_refused(number: int) -> Iterator[None]:
    """Goes on after the block if JetStream refuses it with this error."""
    try:
        yield
    except JetStreamError as error:
        if error.number != number:
            raise


async def persistently(
    work: Callable[[], Awaitable[T]], may_pass: Callable[[Unavailable], bool], seconds: float
) -> T:
    """Tries the work again for so long, while it fails in a way that may pass."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return await work()
        except Unavailable as error:
            if not may_pass(error) or time.monotonic() > deadline:
                raise
        await asyncio.sleep(0.1)


def _acknowledged(ack: _Ack | None) -> int:
    if ack is None:
        raise NoResponders("no stream captures the subject. Run `reverie events init`")
    if ack.error:
        raise JetStreamError(ack.error)
    return ack.seq
