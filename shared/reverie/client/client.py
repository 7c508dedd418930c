"""The asynchronous client."""

import asyncio
import math
import sys
import time
import uuid
from asyncio import FIRST_COMPLETED
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from os import PathLike, fspath
from typing import Any, cast
from urllib.parse import quote

import msgspec
from msgspec import Struct
from nats.aio.msg import Msg

from reverie.client import chats
from reverie.client.connection import Connection
from reverie.client.credentials import Credentials
from reverie.client.sending import checked, encode
from reverie.client.spool import Spool
from reverie.client.tasks import abandon, stop
from reverie.protocol import paging, subjects
from reverie.protocol.errors import BY_CODE, Busy, ReverieError, TimedOut, Unavailable, in_doubt_if
from reverie.protocol.events import MAX_ID
from reverie.protocol.ids import USER_HEADER, agent_for, derived_id
from reverie.protocol.messages import as_message
from reverie.protocol.verb import AdminVerb, Failure, R, Verb
from reverie.protocol.verbs import VERBS, Verbs
from reverie.protocol.writes import MAX_BATCH, RememberMany, Selection, WrittenMany

_SPOOLED = frozenset({"remember", "remember_many", "revise", "forget"})
ERROR_HEADER = "Nats-Service-Error"
DEFAULT_TIMEOUT = 60.0
_HEADER_BYTES = 64  # around its value
# Together about two seconds: long enough for a service that is reconnecting.
_RETRY_DELAYS = (0.05, 0.1, 0.2, 0.4, 0.6, 0.8)
_FIRST_PATIENCE = 3.0  # then the request, or its reply, may have been lost with a process


class Client(Verbs):
    """One agent's memory. Each verb is a method that takes the request's fields."""

    def __init__(
        self,
        connection: Connection,
        agent_id: str | None,
        timeout: float = DEFAULT_TIMEOUT,
        *,
        retries: bool = True,
        spool: Spool | None = None,
        user: str | None = None,
    ) -> None:
        self.user = user
        self.connection = connection
        self.agent_id = agent_id
        self.timeout = timeout
        self.spool = spool
        self._delays = _RETRY_DELAYS if retries else ()

    def agent(self, agent: str | None = None, *, user: str | None = None) -> "Client":
        """A client for another agent, on the same connection."""
        return Client(
            self.connection, agent_for(agent, user), self.timeout, spool=self.spool, user=user
        )

    async def call(self, verb: Verb[..., R], request: Struct) -> R:
        """The reply to a request, or the `ReverieError` that the service named."""
        event_id = getattr(request, "event_id", "absent") or str(uuid.uuid4())
        if hasattr(request, "event_id"):
            request = msgspec.structs.replace(request, event_id=event_id)
        try:
            if isinstance(request, RememberMany):
                return cast(R, await self._remember_in_parts(request))
            return await self._send_or_spool(verb, request)
        except TimedOut as error:
            if hasattr(request, "event_id"):
                error.event_id = event_id
                error.args = (
                    f"{error}. The write may or may not be stored; repeating it with the "
                    f"event_id {event_id} is safe",
                )
            raise

    async def _remember_in_parts(self, request: RememberMany) -> WrittenMany:
        """Every part is checked before the first is stored."""
        if any(map(_is_message, request.memories)):
            request = await self.with_turns(_typed(request))
        parts = _parts(request, self.connection.max_payload)
        if len(parts) > 1:
            await self._check(parts)
        written = WrittenMany([], 0)
        for part in parts:
            with in_doubt_if(part is not parts[0] and not request.dry_run):
                reply = await self._send_or_spool(Verbs.remember_many, part)
            written.memory_ids += reply.memory_ids
            written.seq = max(written.seq, reply.seq)
            written.queued |= reply.queued
        return written

    async def with_turns(self, request: RememberMany) -> RememberMany:
        """The request with its messages made into memories."""
        memories = chats.turns_among(request.memories)
        conversation = None
        if opening := chats.opening_of(memories):
            conversation = chats.name_of(opening)
            with suppress(*(() if self.spool is None else (Unavailable, Busy))):
                asker = self if self.spool is None else self._hasty()
                conversation = await chats.conversation_of(asker, opening)
        chats.settle(memories, conversation)
        return msgspec.structs.replace(request, memories=memories)

    async def _check(self, parts: list[RememberMany]) -> None:
        for part in parts:
            checked(part, self.connection.max_payload)
        sender = self if self.spool is None else self._hasty()
        with suppress(*(() if self.spool is None else (Unavailable, Busy))):  # they will be queued
            for part in parts[1:]:
                await sender._send(Verbs.remember_many, msgspec.structs.replace(part, dry_run=True))

    async def _send_or_spool(self, verb: Verb[..., R], request: Struct) -> R:
        if self.spool is None or verb.access not in ("write", "erase"):
            return await self._send(verb, request)
        agent = agent_for(self.agent_id, None)
        if verb.name not in _SPOOLED or getattr(request, "dry_run", False):
            await self.spool.delivered(agent, self.timeout)  # else this would overtake them
            reply = await self._send(verb, request)
            if verb is Verbs.erase:
                self.spool.erase_refused(agent, cast(Selection, request))
            return reply
        if self.spool.is_empty():
            with suppress(Unavailable, Busy):
                return await self._hasty()._send(verb, request)
        return cast(R, self.spool.queue(agent, verb.name, request, self.connection.max_payload))

    def _hasty(self) -> "Client":
        timeout = min(self.timeout, _FIRST_PATIENCE)
        return Client(self.connection, self.agent_id, timeout, retries=False, user=self.user)

    async def _send(self, verb: Verb[..., R], request: Struct) -> R:
        reply = await self._exchange(verb, encode(request), repeatable=True)
        return msgspec.json.decode(reply, type=verb.reply)

    async def forward(self, verb: Verb[..., Any], body: bytes) -> bytes:
        """The reply's JSON, for a request that is JSON already and may have no `event_id`."""
        return await self._exchange(verb, body, repeatable=verb.access == "read")

    async def _exchange(self, verb: Verb[..., Any], body: bytes, *, repeatable: bool) -> bytes:
        """Tries again after a refusal; and, if the request is `repeatable`, after silence.

        A try that is met with silence stays open, since the work may only be slow.
        """
        deadline, delays = time.monotonic() + self.timeout, iter(self._delays)
        repeats = repeatable and bool(self._delays)
        patience = _FIRST_PATIENCE if repeats else None
        in_doubt, tries = False, set[asyncio.Task[bytes]]()
        try:
            while True:
                tries.add(asyncio.create_task(self._request(verb, body, deadline)))
                done, _ = await asyncio.wait(tries, timeout=patience, return_when=FIRST_COMPLETED)
                if not done:
                    in_doubt, patience = True, 3 * (patience or 0)
                    continue
                answered = done.pop()
                tries.remove(answered)
                try:
                    return answered.result()
                except (Unavailable, Busy) as error:
                    timed_out = isinstance(error, TimedOut)
                    in_doubt |= timed_out
                    # Once a write is in doubt, only an answer can settle it.
                    unsettled = in_doubt and verb.access != "read"
                    delay = next(delays, 1.0 if unsettled or timed_out else math.inf)
                    if (timed_out and not repeats) or time.monotonic() + delay >= deadline:
                        with in_doubt_if(in_doubt):
                            raise
                    await asyncio.sleep(delay)
        finally:
            for unwanted in tries:
                abandon(unwanted)

    async def _request(self, verb: Verb[..., Any], body: bytes, deadline: float) -> bytes:
        if isinstance(verb, AdminVerb):
            subject = subjects.admin(verb.name)
        else:
            subject = subjects.api(agent_for(self.agent_id, None), verb.name)
        timeout, responder = deadline - time.monotonic(), f"the {verb.service} service"
        headers = self._naming(len(body)) if verb.access == "write" else None
        return body_of(await self.connection.request(subject, body, timeout, responder, headers))

    def _naming(self, body_size: int) -> dict[str, str] | None:
        """The header that has the user's name kept, if that is a label and there is room."""
        if not self.user or len(self.user) > MAX_ID or not self.user.isprintable():
            return None
        value = quote(self.user)
        fits = body_size + len(value) + _HEADER_BYTES <= self.connection.max_payload
        return {USER_HEADER: value} if fits else None


def _is_message(item: object) -> bool:
    return isinstance(item, dict) and as_message(item) is not None


def _typed(request: RememberMany) -> RememberMany:
    parts = _parts(request, sys.maxsize)
    memories = [memory for part in parts for memory in checked(part, sys.maxsize).memories]
    return msgspec.structs.replace(request, memories=memories)


def _parts(request: RememberMany, max_payload: int) -> list[RememberMany]:
    """Requests that each fit one message. The same request always gives the same event ids."""
    encoded: list[Any] = [msgspec.Raw(encode(memory)) for memory in request.memories]
    parts, offset = list[RememberMany](), request.offset
    for number, batch in enumerate(paging.batches(encoded, max_payload, MAX_BATCH)):
        event_id = derived_id(f"{request.event_id}#{number}") if number else request.event_id
        parts.append(RememberMany(batch, event_id, request.dry_run, offset))
        offset += len(batch)
    return parts


def body_of(reply: Msg) -> bytes:
    """Raises the error that the reply holds, if it holds one."""
    if reply.headers and ERROR_HEADER in reply.headers:
        error = msgspec.json.decode(reply.data, type=Failure).error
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
        async with Connection.open(url, credentials=credentials) as connection:
            yield Client(connection, agent_id, timeout, user=user)
        return
    async with Connection.open(url, patience=math.inf, credentials=credentials) as connection:
        with closing(Spool(fspath(spool))) as queue:
            delivering = asyncio.create_task(
                queue.deliver(
                    lambda to, verb, body: Client(connection, to, 10).forward(VERBS[verb], body)
                )
            )
            try:
                yield Client(connection, agent_id, timeout, spool=queue, user=user)
            finally:
                await stop(delivering)
