"""Keeping writers and readers off the streams while a restore replaces them.

Each stream is closed: its subjects get a prefix, which `streams` will not read past. The fence, a
sealed stream, takes the real subjects. So the server itself refuses every publish, and refuses to
create a stream in the place of one that is being replaced.

The fence's metadata holds the phase, which tells the next restore what a killed one left.
"""

from enum import StrEnum
from typing import Any

import msgspec
import nats.errors

from reverie.client.connection import NoResponders
from reverie.protocol.errors import TimedOut, Unavailable
from reverie_engine.log import streams
from reverie_engine.log.bus import (
    JETSTREAM_TIMEOUT,
    NO_STREAM,
    QUICK_TIMEOUT,
    Bus,
    JetStreamError,
    is_refusal,
    persistently,
    unless_refused,
)
from reverie_engine.storage.backup.backup_file import ORDER

_WRONG_LAST_SEQUENCE = 10071
# A cluster's servers learn of a change one by one: no leader yet, and subjects still in use.
_PASSING_ERRORS = (10008, 10065)
_RETRY_SECONDS = 20


class Phase(StrEnum):
    CLOSING = "closing"  # the streams may hold acknowledged writes
    LOADING = "loading"  # they hold nothing but parts of a backup
    OPENING = "opening"  # they are whole, and some may be taking writes again


class Fence:
    def __init__(self, bus: Bus, owner: str, replicas: int, phase: Phase, backup: str) -> None:
        self._bus, self._owner = bus, owner
        self.replicas = replicas  # that each stream is to have
        self.phase = phase
        self.backup = backup  # the digest of what was loaded, once that is whole

    async def close(self) -> None:
        await self._record(Phase.CLOSING, holding=False)
        for name in ORDER:
            await self._change(name, closing=True)
        await self._record(Phase.CLOSING, holding=True)

    async def begin_loading(self) -> None:
        await self._record(Phase.LOADING, holding=True)

    async def open(self) -> None:
        await self._record(Phase.OPENING, holding=False)
        for name in ORDER:
            await self._change(name, closing=False)
        await delete_stream(self._bus, streams.FENCE)

    async def is_ours(self) -> bool:
        """Another restore takes the fence over if this one is cut off from NATS."""
        config = await streams.stored_config(self._bus, streams.FENCE)
        return config is not None and config["metadata"]["owner"] == self._owner

    async def create(self) -> None:
        await call(self._bus, f"STREAM.CREATE.{streams.FENCE}", self._config(holding=False))

    async def claim(self) -> None:
        await self._record(self.phase, holding=self.phase is Phase.LOADING)

    async def _record(self, phase: Phase, *, holding: bool) -> None:
        self.phase = phase  # first, since an update that fails may still have been made
        sealed = {"sealed": True, "deny_delete": True, "deny_purge": True}  # only an update can
        await call(self._bus, f"STREAM.UPDATE.{streams.FENCE}", self._config(holding) | sealed)

    def _config(self, holding: bool) -> dict[str, Any]:
        held = [streams.SUBJECTS[name] for name in ORDER]
        return {
            "name": streams.FENCE,
            "subjects": held if holding else [f"{streams.CLOSED}fence"],
            "storage": "file",
            "discard": "new",
            "num_replicas": self.replicas,
            "metadata": {"owner": self._owner, "phase": self.phase.value, "backup": self.backup},
        }

    async def _change(self, name: str, *, closing: bool) -> None:
        config = (await call(self._bus, f"STREAM.INFO.{name}"))["config"]
        changed = closed(config) if closing else _opened(config)
        await call(self._bus, f"STREAM.UPDATE.{name}", changed)


async def put_up(bus: Bus) -> Fence:
    """A new fence, with the streams still open."""
    owner = (await bus.answer_pings()).subject
    fence = Fence(bus, owner, await streams.wanted_replicas(bus), Phase.CLOSING, "")
    await fence.create()
    return fence


async def take_over(bus: Bus) -> Fence | None:
    """The fence that a killed restore left, if there is one."""
    config = await streams.stored_config(bus, streams.FENCE)
    if config is None:
        return None
    left = config["metadata"]
    if await bus.has_listener(left["owner"]):
        raise Unavailable("another restore is running on this server")
    owner = (await bus.answer_pings()).subject
    fence = Fence(bus, owner, config["num_replicas"], Phase(left["phase"]), left["backup"])
    await fence.claim()
    return fence


def closed(config: dict[str, Any]) -> dict[str, Any]:
    own = _opened(config)["subjects"]
    return config | {"subjects": [streams.CLOSED + subject for subject in own]}


def _opened(config: dict[str, Any]) -> dict[str, Any]:
    own = [subject.removeprefix(streams.CLOSED) for subject in config["subjects"]]
    return config | {"subjects": own}


async def last_accepted(bus: Bus, name: str) -> int:
    """A closed stream's last sequence, counting writes that it took but has yet to store.

    STREAM.INFO would overtake those. A publish waits behind them, and this one is always refused,
    with the sequence in the refusal.
    """
    pattern = streams.CLOSED + streams.SUBJECTS[name]
    subject = pattern.replace("*", "probe").replace(">", "probe")
    impossible = {"Nats-Expected-Last-Sequence": str(2**62)}
    try:
        reply = await bus.nats.request(subject, b"", JETSTREAM_TIMEOUT, headers=impossible)
    except nats.errors.Error as error:
        raise Unavailable(f"the stream {name} did not answer ({error})") from None
    refusal = msgspec.json.decode(reply.data)["error"]
    if refusal["err_code"] != _WRONG_LAST_SEQUENCE:
        raise JetStreamError(refusal)
    return int(refusal["description"].rpartition(" ")[2])


async def delete_stream(bus: Bus, name: str) -> None:
    with unless_refused(NO_STREAM):
        await call(bus, f"STREAM.DELETE.{name}")


async def call(bus: Bus, api: str, body: object = None) -> dict[str, Any]:
    """A JetStream call that is safe to repeat, repeated while a cluster or connection settles."""

    def may_pass(error: Unavailable) -> bool:
        return isinstance(error, TimedOut | NoResponders) or is_refusal(error, *_PASSING_ERRORS)

    return await persistently(
        lambda: bus.jetstream(api, body, QUICK_TIMEOUT), may_pass, _RETRY_SECONDS
    )
