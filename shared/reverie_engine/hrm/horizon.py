"""Refusing a read of a past that has been pruned."""

from msgspec import structs

from reverie.protocol.errors import InvalidInput
from reverie.protocol.events import Horizon
from reverie.protocol.times import format_time


def later_of(one: Horizon | None, other: Horizon) -> Horizon:
    return Horizon(*map(max, structs.astuple(one or other), structs.astuple(other)))


def check_position(horizon: Horizon | None, seq: int) -> None:
    if horizon and seq < horizon.seq:
        raise _pruned(horizon, f"log position {horizon.seq}")


def check_times(
    horizon: Horizon, *, as_of: int | None, known_at: int | None, clock: int | None
) -> None:
    if as_of is not None and as_of < horizon.ts:
        raise _pruned(horizon, "that time")
    if known_at is not None and horizon.seq and known_at < horizon.stored_at:
        raise _pruned(horizon, f"{format_time(horizon.stored_at)} by the log's clock")
    if clock is not None and horizon.clock and clock < horizon.clock:
        raise _pruned(horizon, f"a clock of {format_time(horizon.clock)}")


def _pruned(horizon: Horizon, earliest: str) -> InvalidInput:
    return InvalidInput(
        f"that past has been pruned: the retention horizon is {format_time(horizon.ts)}, and "
        f"reads go back to {earliest}"
    )
