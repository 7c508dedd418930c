"""Keeping a list of rows within one NATS message."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

import msgspec

from reverie.protocol.errors import InvalidInput

T = TypeVar("T")

_ENVELOPE_BYTES = 4096  # headers, and the fields around the rows


def fitting(rows: Iterable[T], max_payload: int) -> list[T]:
    """The longest start of the rows that fits one message. It draws at most one row more."""
    return next(batches(rows, max_payload), [])


def batches(rows: Iterable[T], max_payload: int, most: int | None = None) -> Iterator[list[T]]:
    """The rows in order, in lists that each fit one message. A row too large stands alone."""
    batch: list[T] = []
    used = _ENVELOPE_BYTES
    for row in rows:
        size = len(msgspec.json.encode(row)) + 1
        if batch and (used + size > max_payload or len(batch) == most):
            yield batch
            batch, used = [], _ENVELOPE_BYTES
        batch.append(row)
        used += size
    if batch:
        yield batch


def page(
    rows: Iterable[T], limit: int, max_payload: int, position_of: Callable[[T], int]
) -> tuple[list[T], str | None]:
    """The first rows that fit, and the cursor of the next page if there is one."""
    found = [*islice(rows, limit + 1)]
    fits = fitting(found[:limit], max_payload)
    return fits, str(position_of(fits[-1])) if len(fits) < len(found) else None


def position(cursor: str | None) -> int:
    return cursor_numbers(cursor, 1)[0] if cursor else 0


def cursor_numbers(cursor: str, count: int) -> list[int]:
    """The integers of a cursor that was written as `a:b`."""
    try:
        numbers = [int(part) for part in cursor.split(":")]
    except ValueError:
        numbers = []
    if len(numbers) != count or any(abs(number) >= 2**63 for number in numbers):
        raise InvalidInput("cursor: pass the cursor of the previous page, unchanged")
    return numbers
