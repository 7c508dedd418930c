"""Cancelling work that runs on nats-py."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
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
