"""Cancelling work that runs on nats-py."""

import asyncio
from collections.abc import Awaitable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any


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


def abandon(work: asyncio.Future[Any]) -> None:
    """Cancels it. If it has failed already, that is no news to a caller who has moved on."""
    if not work.cancel() and not work.cancelled():
        work.exception()


async def cancel_all(tasks: Collection[asyncio.Future[Any]]) -> None:
    """Cancels each task once, so that it can clean up, and waits until all have ended."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def wait_at_most(seconds: float, work: Awaitable[object]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await work
