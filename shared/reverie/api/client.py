"""The asynchronous client."""

import asyncio
import math
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, cast

import msgspec
from msgspec import Struct
from nats.aio.msg import Msg

from reverie import times
from reverie.api import paging, replies, requests
from reverie.api.verbs import VERBS, AdminVerb, R, Verb, Verbs
from reverie.decoding import decode
from reverie.errors import BY_CODE, Busy, InvalidInput, ReverieError, TimedOut, Unavailable
from reverie.ids import agent_for, default_memory_id, derived_id
from reverie.log import subjects
from reverie.log.bus import Bus, open_bus, stop
from reverie.log.credentials import Credentials

if TYPE_CHECKING:
    from reverie.api.spool import Spool

_SPOOLED = frozenset({"remember", "remember_many", "revise", "forget"})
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
        spool: "Spool | None" = None,
    ) -> None:
        self.bus = bus
        self.agent_id = agent_id
        self.timeout = timeout
        self.spool = spool
        self._delays = _RETRY_DELAYS if retries else ()

    def agent(self, agent: str | None = None, *, user: str | None = None) -> "Client":
        """A client for another agent, on the same connection."""
        return Client(self.bus, agent_for(agent, user), self.timeout, spool=self.spool)

    async def call(self, verb: Verb[..., R], request: Struct) -> R:
        """The reply to a request, or the `ReverieError` that the service named."""
        if getattr(request, "event_id", "absent") in (None, ""):
            request = msgspec.structs.replace(request, event_id=str(uuid.uuid4()))
        if isinstance(request, requests.RememberMany):
            return cast(R, await self._remember_in_batches(request))
        return await self._send_or_spool(verb, request)

    async def _remember_in_batches(self, request: requests.RememberMany) -> replies.WrittenMany:
        written = replies.WrittenMany([], 0)
        encoded: list[Any] = [msgspec.Raw(_encode(memory)) for memory in request.memories]
        batches = paging.batches(encoded, self.bus.max_payload, requests.MAX_BATCH)
        for number, batch in enumerate(batches):
            event_id = derived_id(f"{request.event_id}#{number}") if number else request.event_id
            part = await self._send_or_spool(
                Verbs.remember_many, requests.RememberMany(batch, event_id)
            )
            written.memory_ids += part.memory_ids
            written.seq = max(written.seq, part.seq)
            written.queued |= part.queued
        return written

    async def _send_or_spool(self, verb: Verb[..., R], request: Struct) -> R:
        if self.spool is None or verb.name not in _SPOOLED or getattr(request, "dry_run", False):
            return await self._send(verb, request)
        agent = agent_for(self.agent_id, None)
        if self.spool.is_empty():  # else it would overtake
            with suppress(Unavailable, Busy):
                hasty = Client(self.bus, agent, min(self.timeout, _FIRST_PATIENCE), retries=False)
                return await hasty._send(verb, request)
        checked: Any = decode(_encode(request), verb.request)
        checked.check()
        reply = _queued(agent, checked)
        self.spool.add(agent, verb.name, _encode(checked))
        return cast(R, reply)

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
        return body_of(reply)


def body_of(reply: Msg) -> bytes:
    """Raises the error that the reply holds, if it holds one."""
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
    credentials: Credentials | None = None,
    spool: str | PathLike[str] | None = None,
) -> AsyncIterator[Client]:
    """A client for the agent or user. `url` defaults to `REVERIE_NATS_URL`, then to this machine.

    With neither named, use `Client.agent` to choose one for each call. With a `spool` file, writes
    that cannot be delivered wait there, and their replies say `queued`.
    """
    agent_id = None if agent is None and user is None else agent_for(agent, user)
    if spool is None:
        async with open_bus(url, credentials=credentials) as bus:
            yield Client(bus, agent_id, timeout)
        return
    from reverie.api.spool import Spool

    async with open_bus(url, patience=math.inf, credentials=credentials) as bus:
        with closing(Spool(fspath(spool))) as queue:
            delivering = asyncio.create_task(
                queue.deliver(lambda to, verb, body: Client(bus, to, 10).forward(VERBS[verb], body))
            )
            try:
                yield Client(bus, agent_id, timeout, spool=queue)
            finally:
                await stop(delivering)


def _queued(agent: str, request: Any) -> Struct:
    """The reply to a write that must wait. The request is given the present time as its `ts`."""
    writes = request.memories if isinstance(request, requests.RememberMany) else [request]
    if isinstance(request, requests.RememberMany):
        request.name_events()
    for write in writes:
        write.ts = write.ts or times.format_time(times.now())
    if isinstance(request, requests.Selection):
        return replies.Ended(0, 0, queued=True)
    ids = [write.memory_id or default_memory_id(agent, write.event_id or "") for write in writes]
    if isinstance(request, requests.RememberMany):
        return replies.WrittenMany(ids, 0, queued=True)
    return replies.Written(ids[0], 0, queued=True)


def _encode(request: object) -> bytes:
    try:
        for name, value in _fields(request).items():
            if isinstance(value, float) and not math.isfinite(value):  # it would become null
                raise InvalidInput(f"{name}: {value} is not a number that JSON can hold")
        return msgspec.json.encode(request, enc_hook=_as_list)
    except (TypeError, UnicodeError) as error:
        raise InvalidInput(f"the request cannot be written as JSON: {error}") from None


def _fields(request: object) -> dict[str, Any]:
    if isinstance(request, Struct):
        return msgspec.structs.asdict(request)
    return request if isinstance(request, dict) else {}


def _as_list(value: Any) -> Any:
    """Lets a numpy array stand as an embedding."""
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not a JSON type")
