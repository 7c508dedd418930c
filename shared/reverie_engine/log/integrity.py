"""Noticing a log that was truncated, purged or re-created behind our back.

Two things are checked. Every missing sequence must be named by an `erased` record. And the log must
still hold the last message that a service saw, which the service keeps in the state stream.
"""

from contextlib import suppress

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from reverie.protocol import events, subjects
from reverie.protocol.decoding import decode
from reverie.protocol.errors import Damaged, InvalidInput
from reverie_engine.log import state, streams, tail
from reverie_engine.log.bus import Bus
from reverie_engine.messages import Checkpoint, Message

LOGS = (streams.MEMORY, streams.SUBSTRATE)
_ADVICE = (
    "Restore a backup into an empty server, or run `reverie events accept-loss` to go on with "
    "what is left"
)


class Loss(Struct):
    """Damage that a person has accepted. Whatever was derived before then is not trusted."""

    missing: int = 0
    accepted_ns: int = 0


def loss_key(stream: str) -> str:
    return f"loss.{stream}"


async def note_position(bus: Bus, stream: str, seen: Checkpoint) -> None:
    """Leaves word that the log held this message."""
    if seen.seq:
        await state.put(bus, f"seen.{stream}", seen)


async def accepted_loss(bus: Bus, stream: str) -> Loss:
    found = await state.get(bus, loss_key(stream), Loss)
    return found[0] if found else Loss()


async def audit(bus: Bus, stream: str) -> None:
    """Raises `Damaged` unless the log is whole, apart from erasures and accepted loss."""
    loss = await accepted_loss(bus, stream)
    seen = await state.get(bus, f"seen.{stream}", Checkpoint)
    if seen and seen[1] > loss.accepted_ns and not await continues(bus, stream, seen[0]):
        raise _damaged(stream, f"it was truncated or re-created after sequence {seen[0].seq:,}")
    missing = await _unexplained(bus, stream)
    if missing > loss.missing:
        raise _damaged(stream, f"{missing - loss.missing:,} of its messages were deleted or purged")


async def continues(bus: Bus, stream: str, checkpoint: Checkpoint) -> bool:
    """Whether this is still the log that the checkpoint was taken in. Holes are checked apart."""
    held = await streams.holds(bus, stream, checkpoint)
    if held is None:
        return checkpoint.seq <= (await streams.stream_state(bus, stream)).last_seq
    return held


async def accept_loss(bus: Bus, stream: str) -> None:
    missing = await _unexplained(bus, stream)
    await state.put(bus, "clock", 0)
    clock = await state.get(bus, "clock", int)  # store times are compared, so use the server's
    assert clock is not None
    await state.put(bus, loss_key(stream), Loss(missing, clock[1]))


def _damaged(stream: str, how: str) -> Damaged:
    return Damaged(f"the log {stream} is damaged: {how}. {_ADVICE}")


async def _unexplained(bus: Bus, stream: str) -> int:
    """How many sequences hold no message, though no erasure names them."""
    first, holes = await _gaps(bus, stream)
    if first == 1 and not len(holes):
        return 0
    named: list[int] = []

    def collect(messages: list[Message]) -> None:
        for message in messages:
            with suppress(InvalidInput):  # the fold lists it as rejected
                named.extend(decode(message.data, events.ErasedEvent).sequences)

    if stream == streams.MEMORY:
        await tail.read(bus, stream, collect, subject=subjects.memory_event("*", "erased"))
    erased = np.unique(np.array(named, np.int64))
    before_first = first - 1 - np.count_nonzero(erased < first)
    return int(before_first + np.count_nonzero(~np.isin(holes[holes >= first], erased)))


async def holds_any(bus: Bus, stream: str, sequences: list[int]) -> bool:
    """Whether any of these messages has not been deleted."""
    first, holes = await _gaps(bus, stream)
    wanted = np.array(sequences, np.int64)
    return bool((~np.isin(wanted[wanted >= first], holes)).any())


async def _gaps(bus: Bus, stream: str) -> tuple[int, NDArray[np.int64]]:
    """The first sequence that the stream may hold, and the later ones that it does not."""
    found = (await bus.jetstream(f"STREAM.INFO.{stream}", {"deleted_details": True}))["state"]
    return max(found["first_seq"], 1), np.array(found.get("deleted") or [], np.int64)
