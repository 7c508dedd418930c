"""Running something once across replicas.

The lease is a key with a time to live. It is not a fence: a holder that was paused may act once
more after losing it, so whatever runs under it must be safe to repeat.
"""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

import nats.errors
from nats.js.api import StorageType
from nats.js.errors import APIError, KeyNotFoundError, KeyWrongLastSequenceError
from nats.js.kv import KeyValue

from reverie.client.problems import log
from reverie.client.tasks import cancel_all, cancellable
from reverie.protocol.errors import Unavailable
from reverie_engine import settings
from reverie_engine.log import streams
from reverie_engine.log.bus import Bus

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

    inbox = await bus.answer_pings()
    while True:
        revision = None
        try:
            with cancellable():
                bucket = await _bucket(bus)
                revision = await _acquire(bus, bucket, name, inbox.subject)
        except (nats.errors.Error, Unavailable) as error:
            bus.problems.report(f"the {name} lease", str(error))
        else:
            bus.problems.clear(f"the {name} lease")
            if revision is None:
                standing_by()
        if revision is not None:
            task = asyncio.create_task(work())
            try:
                await _renew_while_running(bucket, name, inbox.subject, revision, task)
            except nats.errors.Error as error:
                log.warning("the %s lease was lost: %s", name, error)
            finally:
                await cancel_all([task])
            if not task.cancelled():
                return task.result()
        await asyncio.sleep(_TURN_SECONDS)


async def _bucket(bus: Bus) -> KeyValue:
    """In memory, since each renewal would be an fsync; on disk where a server allows no other."""
    jetstream = bus.nats.jetstream()
    if config := await streams.stored_config(bus, f"KV_{BUCKET}"):
        await streams.raise_replicas(bus, config, settings.replicas())
        return await jetstream.key_value(BUCKET)
    copies = await streams.wanted_replicas(bus)
    create = partial(jetstream.create_key_value, bucket=BUCKET, ttl=TTL_SECONDS, replicas=copies)
    try:
        return await create(storage=StorageType.MEMORY)
    except APIError:
        return await create(storage=StorageType.FILE)


async def _acquire(bus: Bus, bucket: KeyValue, name: str, holder: str) -> int | None:
    """The revision of the key, or None if another process holds it."""
    try:
        try:
            entry = await bucket.get(name)
        except KeyNotFoundError:
            return await bucket.create(name, holder.encode())
        other = (entry.value or b"").decode(errors="replace")
        if other != holder and await bus.has_listener(other):  # else the TTL need not run out
            return None
        return await bucket.update(name, holder.encode(), entry.revision)
    except KeyWrongLastSequenceError:  # another was quicker
        return None


async def _renew_while_running(
    bucket: KeyValue, name: str, holder: str, revision: int, task: asyncio.Task[None]
) -> None:
    while not (await asyncio.wait([task], timeout=TTL_SECONDS / 4))[0]:
        with cancellable():
            revision = await bucket.update(name, holder.encode(), revision)
