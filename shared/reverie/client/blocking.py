"""The blocking client: the asynchronous one, run on an event loop in a thread of its own."""

import asyncio
import threading
from collections.abc import Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from typing import Any, TypeVar

from msgspec import Struct

from reverie.client.client import DEFAULT_TIMEOUT, Client, connect
from reverie.client.credentials import Credentials
from reverie.protocol.verb import R, Verb
from reverie.protocol.verbs import Verbs

T = TypeVar("T")


class BlockingClient(Verbs):
    """`Client` without `await`. Any number of threads may share one."""

    def __init__(self, client: Client, loop: asyncio.AbstractEventLoop) -> None:
        self._client = client
        self._loop = loop
        self.agent_id, self.spool = client.agent_id, client.spool

    def agent(self, agent: str | None = None, *, user: str | None = None) -> "BlockingClient":
        """A client for another agent, on the same connection."""
        return BlockingClient(self._client.agent(agent, user=user), self._loop)

    def drained(self) -> None:
        """Returns once no write is waiting in the spool."""
        if self.spool:
            _wait(self.spool.drained(), self._loop)

    def call(self, verb: Verb[..., R], request: Struct) -> R:
        return _wait(self._client.call(verb, request), self._loop)


@contextmanager
def connect_blocking(
    url: str | None = None,
    *,
    agent: str | None = None,
    user: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    credentials: Credentials | None = None,
    spool: str | PathLike[str] | None = None,
) -> Iterator[BlockingClient]:
    """As `connect`, for code with no event loop."""
    with ExitStack() as cleanup:
        loop = asyncio.new_event_loop()
        cleanup.callback(loop.close)
        thread = threading.Thread(target=loop.run_forever, name="reverie", daemon=True)
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(loop.call_soon_threadsafe, loop.stop)
        connection = connect(
            url, agent=agent, user=user, timeout=timeout, credentials=credentials, spool=spool
        )
        client = _wait(connection.__aenter__(), loop)
        cleanup.callback(lambda: _wait(connection.__aexit__(None, None, None), loop))
        yield BlockingClient(client, loop)


def _wait(work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> T:
    return asyncio.run_coroutine_threadsafe(work, loop).result()
