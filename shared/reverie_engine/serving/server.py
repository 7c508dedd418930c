"""Answering verbs over NATS.

`nats.micro` serves one request at a time and sends `repr(exception)` to callers, so this runs each
request as a task, within a bound, and replies with Reverie's own errors.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from itertools import product
from typing import Any, Self
from urllib.parse import unquote

import msgspec
import nats.errors
import structlog
from msgspec import Struct
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from reverie.client.client import DEFAULT_TIMEOUT, ERROR_HEADER, body_of
from reverie.client.tasks import cancel_all
from reverie.protocol import subjects
from reverie.protocol.admin import ServiceStatus
from reverie.protocol.decoding import decode
from reverie.protocol.errors import Busy, InvalidInput, ReverieError, whereabouts
from reverie.protocol.events import Event
from reverie.protocol.ids import USER_HEADER, checked_agent
from reverie.protocol.verb import AdminVerb, ErrorBody, Failure, R, Verb
from reverie.protocol.verbs import VERBS
from reverie_engine.log.bus import Bus
from reverie_engine.serving.repeats import Repeats
from reverie_engine.serving.sharding import WHOLE, Shard
from reverie_engine.serving.status import out_of_reach, with_problems

MAX_IN_FLIGHT = 1024
MAX_IN_FLIGHT_BYTES = 64 << 20

# A reply sent here would be an event or a command in our name.
_NOT_FOR_REPLIES = ("KANNAKA.", "platform.", "$")

_TOO_LARGE = "the reply is larger than the server's max_payload; ask for less"

Handler = Callable[[str, Any], Awaitable[R]]
log = structlog.get_logger()


class Server:
    """One service's endpoints. Replicas of a service share its requests."""

    def __init__(self, bus: Bus, service: str, shard: Shard = WHOLE) -> None:
        self._bus, self._service, self._shard = bus, service, shard
        # Is given the agent, the request and the user's name, before a request that has one.
        self.on_user: Callable[[str, object, str], Awaitable[None]] | None = None
        self._subscriptions: list[Subscription] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._bytes = 0
        self._repeats = Repeats(bus)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(nats.errors.Error, TimeoutError):  # a lost connection takes no requests
            for subscription in self._subscriptions:
                await subscription.unsubscribe()
            await self._bus.nats.flush(1)
        if self._tasks:  # most requests can still be answered
            await asyncio.wait(self._tasks, timeout=0.5)
        await cancel_all(self._tasks)

    async def serve(self, verb: Verb[..., R], handler: Handler[R]) -> None:
        """Calls the handler with the agent (empty for an admin verb) and each checked request."""
        if isinstance(verb, AdminVerb):
            await self._serve_admin(verb.name, verb, handler)
            return

        def is_ours(message: Msg) -> bool:
            return self._shard.holds(message.subject.split(".")[2])

        # Every shard hears every request, and one replica of the agent's own shard answers.
        await self.on(
            subjects.api("*", verb.name),
            lambda one: self._handled(one, verb, handler, one.subject.split(".")[2]),
            f"{self._service}-{self._shard.name}",
            is_ours,
        )

    async def serve_methods(
        self, *owners: object, around: Callable[[], AbstractContextManager[None]] = nullcontext
    ) -> None:
        """Serves each of the service's verbs with the method that has the verb's name."""

        async def call(method: Handler[R], agent: str, request: Struct) -> R:
            with around():
                return await method(agent, request)

        for owner, (name, verb) in product(owners, VERBS.items()):
            if verb.service == self._service and hasattr(owner, name):
                await self.serve(verb, partial(call, getattr(owner, name)))

    async def serve_joined(
        self, verb: Verb[..., R], handler: Handler[R], join: Callable[[Any, list[R]], R]
    ) -> None:
        """Serves an admin verb that needs an answer from every shard."""
        count = self._shard.count

        async def ask(shard: Shard, request: Struct) -> R:
            subject = subjects.admin(f"{verb.name}.{shard.name}")
            body = msgspec.json.encode(request)
            reply = await self._bus.request(subject, body, DEFAULT_TIMEOUT, f"shard {shard.name}")
            return msgspec.json.decode(body_of(reply), type=verb.reply)

        async def ask_all(_: str, request: Struct) -> R:
            shards = (Shard(number, count) for number in range(1, count + 1))
            return join(request, await asyncio.gather(*(ask(shard, request) for shard in shards)))

        await self._serve_admin(f"{verb.name}.{self._shard.name}", verb, handler)
        await self.serve(verb, handler if count == 1 else ask_all)

    async def report(
        self,
        status: Callable[[], Awaitable[ServiceStatus]] | None = None,
        needs: Sequence[str] = (),
    ) -> None:
        """Answers `reverie status`. Call it last, so that a service that is ready has its verbs.

        The answer includes the process's problems. It is not ready without the streams it `needs`.
        """

        async def answer(_: Msg) -> ServiceStatus:
            own = await status() if status else ServiceStatus(self._service, ready=True)
            away = await out_of_reach(self._bus, needs)
            return with_problems(own, away, self._bus.problems.current())

        await self.on(subjects.status(self._service), answer)

    async def refuse_dotted_agents(self) -> None:
        """Says why an e-mail address is no agent id.

        A wider subscription would also hide from callers that a service is not running.
        """

        async def refuse(message: Msg) -> Struct:
            checked_agent(message.subject.split(".", 2)[2].rpartition(".")[0])
            raise AssertionError("an id with a dot cannot pass")

        await self.on(subjects.api("*", "*.>"), refuse)

    async def on(
        self,
        subject: str,
        answer: Callable[[Msg], Coroutine[Any, Any, Struct]],
        queue: str | None = None,
        is_ours: Callable[[Msg], bool] | None = None,
    ) -> None:
        async def receive(message: Msg) -> None:
            if is_ours and not is_ours(message):
                return
            size = len(message.data)
            if len(self._tasks) >= MAX_IN_FLIGHT or self._bytes + size > MAX_IN_FLIGHT_BYTES:
                await self._fail(message, Busy(f"the {self._service} service is busy; try again"))
                return
            self._bytes += size
            task = asyncio.create_task(run(message))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

        async def run(message: Msg) -> None:
            try:
                await self._answer(message, answer(message))
            finally:
                self._bytes -= len(message.data)

        subscription = await self._bus.nats.subscribe(subject, queue or self._service, receive)
        self._subscriptions.append(subscription)

    async def _serve_admin(self, name: str, verb: Verb[..., R], handler: Handler[R]) -> None:
        await self.on(subjects.admin(name), lambda one: self._handled(one, verb, handler, None))

    async def _handled(
        self, message: Msg, verb: Verb[..., R], handler: Handler[R], agent: str | None
    ) -> R:
        owner = "" if agent is None else checked_agent(agent)
        request: Any = decode(message.data or b"{}", verb.request)
        request.check()
        if self.on_user and message.headers and USER_HEADER in message.headers:
            await self.on_user(owner, request, unquote(message.headers[USER_HEADER]))
        if not (event_id := getattr(request, "event_id", None)):
            return await handler(owner, request)
        # One event is not worth a question to the other replicas.
        several = not isinstance(request, Event)
        async with self._repeats.alone(f"{message.subject} {event_id}", among_replicas=several):
            return await handler(owner, request)

    async def _answer(self, message: Msg, work: Awaitable[Struct]) -> None:
        try:
            body = msgspec.json.encode(await work)
            if len(body) > self._bus.max_payload:
                raise InvalidInput(_TOO_LARGE)
        except ReverieError as error:
            await self._fail(message, error)
        except Exception as error:
            log.error("request failed", subject=message.subject, where=whereabouts(error))
            await self._fail(message, ReverieError(f"internal error; see {self._service}'s log"))
        else:
            await self._reply(message, body, None)

    async def _fail(self, message: Msg, error: ReverieError) -> None:
        body = msgspec.json.encode(Failure(ErrorBody(error.code, str(error)[:2000])))
        # The message may quote the caller's text, so only the code goes into a header.
        headers = {ERROR_HEADER: error.code, f"{ERROR_HEADER}-Code": str(error.status)}
        await self._reply(message, body, headers)

    async def _reply(self, message: Msg, body: bytes, headers: dict[str, str] | None) -> None:
        if message.reply and not message.reply.startswith(_NOT_FOR_REPLIES):
            with suppress(nats.errors.Error):  # the caller times out, and may retry
                await self._bus.nats.publish(message.reply, body, headers=headers)


async def run_together(*loops: Coroutine[Any, Any, None]) -> None:
    """Runs a service's loops until all return. If one fails, the rest stop and its error rises."""
    try:
        async with asyncio.TaskGroup() as group:
            for loop in loops:
                group.create_task(loop)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
