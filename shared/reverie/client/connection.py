"""A NATS connection that reconnects for ever, and whose failures are Reverie's own errors.

It uses only what nats-py makes public.
"""

import asyncio
import math
import re
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, Self

import nats.errors
from nats.aio.client import Client as NatsClient
from nats.aio.msg import Msg

from reverie import environment
from reverie.client.credentials import Credentials
from reverie.client.problems import Problems, log
from reverie.client.tasks import cancellable, stop
from reverie.protocol.errors import TimedOut, TooLarge, Unavailable

_WORK = "the connection to NATS"
_SETTINGS: dict[str, Any] = {
    "max_reconnect_attempts": -1,
    "reconnect_time_wait": 0.25,
    "ping_interval": 5,
    "max_outstanding_pings": 3,
    # Fail a publish while disconnected, rather than send it after the caller gave up.
    "pending_size": 0,
}


class NoResponders(Unavailable):
    """The message reached nobody, so it is safe to send again."""


class Connection:
    nats_class = NatsClient

    def __init__(self, url: str, options: dict[str, Any]) -> None:
        self.nats, self.problems = self.nats_class(), Problems()
        self._url, self._options = url, options
        self._connecting: asyncio.Task[None]
        self._closer: asyncio.Task[Any] | None = None

    @classmethod
    @asynccontextmanager
    async def open(
        cls, url: str | None = None, *, patience: float = 0, credentials: Credentials | None = None
    ) -> AsyncIterator[Self]:
        """A connection, if one is made within `patience` seconds.

        With infinite patience it is given at once, and fails each call until it has connected.
        """
        self = cls(environment.nats_url(url), (credentials or Credentials()).options())
        first = self._connecting = asyncio.create_task(self._connect(patience))
        try:
            await (asyncio.wait([first], timeout=0.5) if patience == math.inf else first)
            yield self
        finally:
            self._closer = asyncio.current_task()
            await stop(self._connecting)
            with suppress(nats.errors.Error, OSError, RuntimeError):  # it was lost already
                await self.nats.close()

    @property
    def max_payload(self) -> int:
        return self.nats.max_payload

    async def request(
        self,
        subject: str,
        data: bytes,
        timeout: float,
        responder: str,
        headers: dict[str, str] | None = None,
    ) -> Msg:
        with self._translated(responder):
            return await self.nats.request(subject, data, timeout, headers=headers)

    async def _connect(self, patience: float) -> None:
        servers = [server.strip() for server in self._url.split(",")]
        deadline, failures = time.monotonic() + patience, 0

        async def on_error(error: Exception) -> None:
            nonlocal failures
            failures += 1
            # A refused attempt swallows the cancellation that `close` sends, and more follow.
            if self._closer not in (None, asyncio.current_task()):
                raise asyncio.CancelledError
            # With endless reconnects, nats-py also retries the first connection for ever.
            if failures >= len(servers) and time.monotonic() >= deadline:
                raise nats.errors.Error(str(error) or "timed out")
            if self.nats.is_connected:  # such as a denied subject, or messages that were dropped
                log.warning("NATS: %s", error)
            elif deadline == math.inf:
                self.problems.report(_WORK, str(error) or "timed out")

        try:
            await self.nats.connect(
                servers if len(servers) > 1 else self._url,
                error_cb=on_error,
                reconnected_cb=self._on_connected,
                closed_cb=self._on_closed,
                **_SETTINGS | self._options,
            )
        except (nats.errors.Error, OSError, ValueError) as error:
            advice = "Start it with `reverie up`, or set --nats-url or REVERIE_NATS_URL"
            if "uthorization" in str(error) or "certificate" in str(error):
                advice = "Check the credentials and the REVERIE_NATS_* settings"
            where = without_secrets(self._url)
            raise Unavailable(f"cannot reach NATS at {where} ({error}). {advice}") from None
        deadline = math.inf
        await self._on_connected()

    async def _on_connected(self) -> None:
        self.problems.clear(_WORK)

    async def _on_closed(self) -> None:
        """nats-py closes for good on most of a server's errors, though they may not last."""
        if self._closer is None and self._connecting.done():
            self.nats = self.nats_class()
            self._connecting = asyncio.create_task(self._connect(math.inf))

    @contextmanager
    def _translated(self, responder: str) -> Iterator[None]:
        if not self.nats.is_connected:
            cause = self.problems.of(_WORK)
            raise NoResponders(f"{_WORK} is down" + (f" ({cause})" if cause else ""))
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
            raise NoResponders(f"{_WORK} is down") from None


def without_secrets(url: str) -> str:
    return re.sub(r"(^|,|://)(?!\w+://)[^,]*@", r"\1", url)
