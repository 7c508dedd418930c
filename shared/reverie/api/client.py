"""The asynchronous client."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, cast

import msgspec
from msgspec import Struct

from reverie.api import paging, replies, requests
from reverie.api.verbs import AdminVerb, R, Verb, Verbs
from reverie.errors import BY_CODE, Busy, InvalidInput, ReverieError, TimedOut, Unavailable
from reverie.ids import agent_for, derived_id
from reverie.log import subjects
from reverie.log.bus import Bus, open_bus

ERROR_HEADER = "Nats-Service-Error"
DEFAULT_TIMEOUT = 60.0
# Together about two seconds: long enough for a service that is reconnecting.
_RETRY_DELAYS = (0.05, 0.1, 0.2, 0.4, 0.6, 0.8)
_FIRST_PATIENCE = 3.0  # then the request, or its reply, may have been lost with a process


class Client(Verbs):
    """One agent's memory. Each verb is a method that takes the request's fields."""

    def __init__(
        self,
        bus: Bus,
        agent_id: str | None,
        timeout: float = DEFAULT_TIMEOUT,
        *,
        retries: bool = True,
    ) -> None:
        self.bus = bus
        self.agent_id = agent_id
        self.timeout = timeout
        self._delays = _RETRY_DELAYS if retries else ()

    def agent(self, agent: str | None = None, *, user: str | None = None) -> "Client":
        """A client for another agent, on the same connection."""
        return Client(self.bus, agent_for(agent, user), self.timeout)

    async def call(self, verb: Verb[..., R], request: Struct) -> R:
        """The reply to a request, or the `ReverieError` that the service named."""
        if getattr(request, "event_id", "absent") in (None, ""):
            request = msgspec.structs.replace(request, event_id=str(uuid.uuid4()))
        if isinstance(request, requests.RememberMany):
            return cast(R, await self._remember_in_batches(request))
        return await self._send(verb, request)

    async def _remember_in_batches(self, request: requests.RememberMany) -> replies.WrittenMany:
        written = replies.WrittenMany([], 0)
        encoded: list[Any] = [msgspec.Raw(_encode(memory)) for memory in request.memories]
        batches = paging.batches(encoded, self.bus.max_payload, requests.MAX_BATCH)
        for number, batch in enumerate(batches):
            event_id = derived_id(f"{request.event_id}#{number}") if number else request.event_id
            part = await self._send(Verbs.remember_many, requests.RememberMany(batch, event_id))
            written.memory_ids += part.memory_ids
            written.seq = max(written.seq, part.seq)
        return written

    async def _send(self, verb: Verb[..., R], request: Struct) -> R:
        try:
            reply = await self._exchange(verb, _encode(request), repeatable=True)
        except TimedOut as error:
            if event_id := getattr(request, "event_id", None):
                error.event_id = event_id
                error.args = (
                    f"{error}. The write may or may not be stored; repeating it with the "
                    f"event_id {event_id} is safe",
                )
            raise
        return msgspec.json.decode(reply, type=verb.reply)

    async def forward(self, verb: Verb[..., Any], body: bytes) -> bytes:
        """The reply's JSON, for a request that is JSON already and may have no `event_id`."""
        return await self._exchange(verb, body, repeatable=verb.access == "read")

    async def _exchange(self, verb: Verb[..., Any], body: bytes, *, repeatable: bool) -> bytes:
        """Tries again after a refusal; and, if the request is `repeatable`, after silence."""
        if isinstance(verb, AdminVerb):
            subject = subjects.admin(verb.name)
        else:
            subject = subjects.api(agent_for(self.agent_id, None), verb.name)
        deadline, delays = time.monotonic() + self.timeout, iter(self._delays)
        patience = _FIRST_PATIENCE if repeatable and self._delays else self.timeout
        doubt: TimedOut | None = None
        while True:
            try:
                return await self._request(
                    subject, body, verb, min(patience, deadline - time.monotonic())
                )
            except TimedOut as error:
                if not repeatable or not self._delays or time.monotonic() >= deadline - 0.1:
                    raise
                doubt, patience = error, patience * 3
                await asyncio.sleep(0.1)
            except (Unavailable, Busy) as error:
                # Once a write is in doubt, only an answer can settle it.
                delay = next(delays, 1.0 if doubt and verb.access != "read" else None)
                if delay is None or time.monotonic() + delay >= deadline:
                    raise (doubt or error) from None
                await asyncio.sleep(delay)

    async def _request(
        self, subject: str, body: bytes, verb: Verb[..., Any], timeout: float
    ) -> bytes:
        reply = await self.bus.request(subject, body, timeout, f"the {verb.service} service")
        if reply.headers and ERROR_HEADER in reply.headers:
            error = msgspec.json.decode(reply.data, type=replies.Failure).error
            raise BY_CODE.get(error.code, ReverieError)(error.message)
        return reply.data


@asynccontextmanager
async def connect(
    url: str | None = None,
    *,
    agent: str | None = None,
    user: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> AsyncIterator[Client]:
    """A client for the agent or user. `url` defaults to `REVERIE_NATS_URL`, then to this machine.

    With neither named, use `Client.agent` to choose one for each call.
    """
    agent_id = None if agent is None and user is None else agent_for(agent, user)
    async with open_bus(url) as bus:
        yield Client(bus, agent_id, timeout)


def _encode(request: object) -> bytes:
    try:
        return msgspec.json.encode(request, enc_hook=_as_list)
    except (TypeError, UnicodeError) as error:
        raise InvalidInput(f"the request cannot be written as JSON: {error}") from None


def _as_list(value: Any) -> Any:
    """Lets a numpy array stand as an embedding."""
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not a JSON type")
