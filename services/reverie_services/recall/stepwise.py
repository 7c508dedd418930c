"""Long work on one agent's HRM, in steps between which other requests are served."""

import asyncio
from collections.abc import Callable, Iterable
from typing import TypeVar

from reverie.protocol.views import Filters
from reverie_engine.hrm import where
from reverie_engine.hrm.tables import Hrm

T = TypeVar("T")
U = TypeVar("U")

_ITEMS_A_STEP = 1000


async def index_keys(hrm: Hrm, filters: Filters) -> None:
    """Makes the filters quick to apply, provided that nothing is awaited in between."""
    if filters.where:
        for _ in where.preparing(hrm, filters.where):
            await asyncio.sleep(0)


async def map_in_turns(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    results = []
    for count, item in enumerate(items, 1):
        results.append(function(item))
        if count % _ITEMS_A_STEP == 0:
            await asyncio.sleep(0)
    return results
