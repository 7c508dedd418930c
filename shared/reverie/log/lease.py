"""Running something once across replicas.

The lease is a key with a time to live. It is not a fence: a holder that was paused may act once
more after losing it, so whatever runs under it must be safe to repeat.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import nats.errors
from nats.aio.msg import Msg
from nats.js.api import StorageType
from nats.js.errors import BucketNotFoundError, KeyNotFoundError
from nats.js.kv import KeyValue

from reverie.errors import Unavailable
from reverie.log.bus import Bus, NoResponders, cancellable
from reverie.log.streams import replicas

BUCKET = "REVERIE_LEASES"
TTL_SECONDS = 10.0
_TURN_SECONDS = 1.0


async def under_lease(
    bus: Bus,
    name: str,
    work: Callable[[], Coroutine[Any, Any, None]],
    standing_by: Callable[[], None] = lambda: None,
) -> None:
    """Runs the work whenever this process holds the lease, and cancels it when that is lost.

    `standing_by` is called each time that another process is found to hold it.
    """

    async def answer(ping: Msg) -> None:
        await ping.respond(b"")

    inbox = await bus.nats.subscribe(bus.nats.new_inbox(), cb=answer)
    while True:
        try:
            with cancellable():
                bucket = await _bucket(bus)
                revision = await _acquire(bus, bucket, name, inbox.subject)
            if revision is None:
                standing_by()
        except (nats.errors.Error, Unavailable):
            revision = None
        if revision is not None:
            task = asyncio.create_task(work())
            try:
                await _renew_while_running(bucket, name, inbox.subject, revision, task)
            finally:
                task.cancel()
                await asyncio.wait([task])
            if not task.cancelled():
                return task.result()
        await asyncio.sleep(_TURN_SECONDS)


async def _bucket(bus: Bus) -> KeyValue:
    jetstream = bus.nats.jetstream()
    try:
        return await jetstream.key_value(BUCKET)
    except BucketNotFoundError:
        return await jetstream.create_key_value(
            bucket=BUCKET, ttl=TTL_SECONDS, storage=StorageType.MEMORY, replicas=replicas()
        )


async def _acquire(bus: Bus, bucket: KeyValue, name: str, holder: str) -> int | None:
    try:
        entry = await bucket.get(name)
    except KeyNotFoundError:
        return await bucket.create(name, holder.encode())
    if (other := (entry.value or b"").decode()) != holder:
        try:
            await bus.request(other, b"", _TURN_SECONDS, "the lease's holder")
            return None
        except NoResponders:  # its connection is gone, so there is no need to wait out the TTL
            pass
    return await bucket.update(name, holder.encode(), entry.revision)


async def _renew_while_running(
    bucket: KeyValue, name: str, holder: str, revision: int, task: asyncio.Task[None]
) -> None:
    with suppress(nats.errors.Error):
        while not (await asyncio.wait([task], timeout=TTL_SECONDS / 4))[0]:
            with cancellable():
                revision = await bucket.update(name, holder.encode(), revision)
