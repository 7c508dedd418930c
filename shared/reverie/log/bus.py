"""A NATS connection with safe defaults, whose failures are Reverie's own errors."""

import asyncio
import itertools
import math
import os
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import msgspec
import nats.errors
from nats.aio.msg import Msg

from reverie.errors import ReverieError, TimedOut, TooLarge, Unavailable, in_doubt_if
from reverie.log.connection import Connection, Frame
from reverie.log.credentials import Credentials
from reverie.log.problems import log

DEFAULT_URL = "nats://127.0.0.1:4222"
JETSTREAM_TIMEOUT = 10.0
QUICK_TIMEOUT = 2.5  # for what is asked again anyway: a cluster drops requests as it changes leader
NO_STREAM = 10059
NO_MESSAGE = 10037

_CONNECTION = "the connection to NATS"
_WINDOW = 256  # publishes in flight for one caller


class NoResponders(Unavailable):
    """The message reached nobody, so it is safe to send again."""


class JetStreamError(Unavailable):
    """The server refused a JetStream call. `number` is its `err_code`."""

    def __init__(self, error: dict[str, Any]) -> None:
        self.number: int = error.get("err_code", 0)
        advice = ". Run `reverie events init`" if self.number == NO_STREAM else ""
        super().__init__(f"JetStream: {error.get('description')}{advice}")


class _Ack(msgspec.Struct):
    seq: int = 0
    error: dict[str, Any] | None = None


_decode_ack = msgspec.json.Decoder(_Ack).decode


class _Window:
    """The PubAcks that one batch of publishes is waiting for."""

    def __init__(self, size: int) -> None:
        self.replies: dict[int, bytes] = {}
        self.size = size
        self.complete = asyncio.Event()


class Bus:
    def __init__(self, nats: Connection) -> None:
        self.nats, self.problems = nats, nats.problems
        self._ack_inbox = ""
        self._windows: dict[int, _Window] = {}
        self._window_ids = itertools.count()

    @property
    def max_payload(self) -> int:
        return self.nats.max_payload

    async def send(self, subject: str, data: bytes = b"", reply: str = "") -> None:
        """Publishes with no acknowledgement."""
        with self._translated("NATS"):
            await self.nats.publish(subject, data, reply)

    async def request(self, subject: str, data: bytes, timeout: float, responder: str) -> Msg:
        with self._translated(responder):
            return await self.nats.request(subject, data, timeout)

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

    async def _store_window(self, messages: Sequence[tuple[str, bytes]]) -> list[_Ack | None]:
        """The server's answer to each; None if no stream took it."""
        window_id = next(self._window_ids)
        window = self._windows[window_id] = _Window(len(messages))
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

    @contextmanager
    def _translated(self, responder: str) -> Iterator[None]:
        if not self.nats.is_connected:
            cause = self.problems.of(_CONNECTION)
            raise NoResponders(f"{_CONNECTION} is down" + (f" ({cause})" if cause else ""))
        try:
            with cancellable():
                yield
        except nats.errors.NoRespondersError:
            raise NoResponders(
                f"{responder} is not running, or these credentials do not reach it. "
                "`reverie up` starts it"
            ) from None
        except nats.errors.MaxPayloadError:
            raise TooLarge(
                f"the message is larger than the server's max_payload, {self.max_payload:,} bytes"
            ) from None
        except TimeoutError:
            raise TimedOut(f"{responder} did not answer in time") from None
        except nats.errors.Error:
            raise NoResponders(f"{_CONNECTION} is down") from None


@contextmanager
def cancellable() -> Iterator[None]:
    """nats-py, and Python 3.11's `wait_for`, can swallow a cancellation. This raises it again."""
    task = asyncio.current_task()
    before = task.cancelling() if task else 0
    yield
    if task and task.cancelling() > before:
        raise asyncio.CancelledError


async def stop(task: asyncio.Task[Any]) -> None:
    """Cancels the task until it has ended, in case nats-py swallows a cancellation."""
    while task.cancel():
        await asyncio.wait([task], timeout=0.1)
    await asyncio.gather(task, return_exceptions=True)


def _acknowledged(ack: _Ack | None) -> int:
    if ack is None:
        raise NoResponders("no stream captures the subject. Run `reverie events init`")
    if ack.error:
        raise JetStreamError(ack.error)
    return ack.seq


def resolve_url(url: str | None) -> str:
    return url or os.environ.get("REVERIE_NATS_URL") or DEFAULT_URL


def without_secrets(url: str) -> str:
    return re.sub(r"(^|,|://)(?!\w+://)[^,]*@", r"\1", url)


@asynccontextmanager
async def open_bus(
    url: str | None = None, *, patience: float = 0, credentials: Credentials | None = None
) -> AsyncIterator[Bus]:
    """A connection that reconnects for ever, once it is made within `patience` seconds.

    With infinite patience it is given at once, and fails each call until it has connected.
    """
    client, options = Connection(), (credentials or Credentials()).options()
    connecting = asyncio.create_task(_connect(client, resolve_url(url), patience, options))
    try:
        await (asyncio.wait([connecting], timeout=0.5) if patience == math.inf else connecting)
        yield Bus(client)
    finally:
        await stop(connecting)
        with suppress(nats.errors.Error, OSError, RuntimeError):
            await client.close()


async def _connect(client: Connection, url: str, patience: float, options: dict[str, Any]) -> None:
    servers, failures = [server.strip() for server in url.split(",")], 0
    deadline = asyncio.get_running_loop().time() + patience
    connected = False

    async def on_error(error: Exception) -> None:
        # With endless reconnects nats-py also retries the first connection for ever.
        nonlocal failures
        # A refused attempt swallows the cancellation that `close` sends, and they go on for ever.
        task = asyncio.current_task()
        if task and task is client._reconnection_task and task.cancelling():
            raise asyncio.CancelledError
        failures += 1
        late = failures >= len(servers) and asyncio.get_running_loop().time() >= deadline
        if not connected and late:
            raise nats.errors.Error(str(error) or "timed out")
        if client.is_connected:  # such as a subject that is denied, or messages that were dropped
            log.warning("NATS: %s", error)
        elif connected:
            client.problems.report(_CONNECTION, str(error) or "timed out")

    async def on_reconnect() -> None:
        client.problems.clear(_CONNECTION)

    try:
        await client.connect(
            servers if len(servers) > 1 else url,
            error_cb=on_error,
            reconnected_cb=on_reconnect,
            max_reconnect_attempts=-1,
            reconnect_time_wait=0.25,  # type: ignore[arg-type]
            ping_interval=5,
            max_outstanding_pings=3,
            # Fail a publish while disconnected, rather than send it after the caller gave up.
            pending_size=0,
            **options,
        )
    except (nats.errors.Error, OSError, ValueError) as error:
        refused = "uthorization" in str(error) or "certificate" in str(error)
        advice = (
            "Check the credentials and the REVERIE_NATS_* settings"
            if refused
            else "Start it with `reverie up`, or set --nats-url or REVERIE_NATS_URL"
        )
        raise Unavailable(
            f"cannot reach NATS at {without_secrets(url)} ({error}). {advice}"
        ) from None
    connected = True
