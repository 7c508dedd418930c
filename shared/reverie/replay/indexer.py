"""Building keyword indexes in a second process, while this one folds a long log.

Indexing is a quarter of a replay, and the only large part that needs nothing but the texts.
"""

import asyncio
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Self

import structlog
from msgspec import msgpack

from reverie.hrm.medium import Hrm
from reverie.hrm.postings import Batch, Postings
from reverie.log.bus import stop

_WORTH_SENDING = 8192  # rows of one agent

log = structlog.get_logger()


class Indexer:
    """While it is entered, nothing else may index the HRMs that it was offered.

    It can leave any part undone, as when its process dies. `Hrm.settle` does the rest.
    """

    def __init__(self) -> None:
        self._taken: dict[str, Hrm] = {}
        self._news = asyncio.Event()
        self._least = _WORTH_SENDING

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *_: object) -> None:
        await stop(self._task)

    def offer(self, hrm: Hrm) -> None:
        if self._is_due(hrm):
            self._taken[hrm.agent] = hrm
            self._news.set()

    def flush(self) -> None:
        """No more rows are coming, so each HRM that was taken on is indexed to its end."""
        self._least = 1
        for hrm in self._taken.values():
            self.offer(hrm)

    def _is_due(self, hrm: Hrm) -> bool:
        return hrm.postings.behind(hrm.rows) >= self._least

    async def _run(self) -> None:
        await self._news.wait()
        try:
            async with _second_process() as index:
                while await self._news.wait():
                    self._news.clear()
                    for hrm in list(self._taken.values()):
                        while self._is_due(hrm):
                            part = await index(hrm.postings.next_batch(hrm.rows))
                            hrm.postings.extend(part, hrm.rows)
        except (OSError, EOFError):
            log.warning("the indexing process failed, so this one does its work")


@asynccontextmanager
async def _second_process() -> AsyncIterator[Callable[[Batch], Awaitable[Postings]]]:
    (ours, theirs), thread = Pipe(), ThreadPoolExecutor(1)
    async with AsyncExitStack() as ending:
        ending.callback(thread.shutdown, wait=False)
        ending.callback(thread.submit, ours.close)  # after any exchange that is under way
        with theirs:
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-Pm", __name__, stdin=theirs.fileno(), stderr=subprocess.DEVNULL
            )
        ending.push_async_callback(process.wait)
        try:
            yield lambda batch: asyncio.wrap_future(thread.submit(_ask, ours, batch))
        finally:
            with suppress(ProcessLookupError):
                process.kill()


def _ask(pipe: Connection, batch: Batch) -> Postings:
    pipe.send_bytes(msgpack.encode(batch))
    part, answer = Postings(), msgpack.decode(pipe.recv_bytes(), type=dict[str, memoryview])
    for name, column in part.columns():
        column.extend_bytes(answer[name])
    return part


def _answer(pipe: Connection) -> None:
    """Ends with an error once the other side has gone, however it went."""
    while True:
        part = Postings.of(msgpack.decode(pipe.recv_bytes(), type=Batch))
        pipe.send_bytes(
            msgpack.encode({name: own.values.tobytes() for name, own in part.columns()})
        )


if __name__ == "__main__":
    _answer(Connection(sys.stdin.fileno()))
