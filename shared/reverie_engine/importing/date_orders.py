"""Settling whether 03.02.2026 is in February by the other dates of its column."""

import pickle
from collections import defaultdict
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile

from reverie_engine.importing.dates import DateOrder, order_shown
from reverie_engine.importing.rows import Read, Row, field_named

_TIMES = ("ts", "occurred_at", "expires_at")
_IN_MEMORY = 16 << 20


class DateOrders:
    def __init__(self) -> None:
        self._shown: dict[str, set[DateOrder]] = defaultdict(set)

    def of(self, field: str) -> DateOrder | None:
        """The order that the column shows, or else the file; None if none does, or both."""
        shown = self._shown.get(field) or set().union(*self._shown.values())
        return next(iter(shown)) if len(shown) == 1 else None

    def settled(self, rows: Iterator[Read]) -> Iterator[Read]:
        """The same rows. From the first ambiguous date on, they wait until all have been seen."""
        for row in rows:
            if not self._note(row):
                yield row
                continue
            with SpooledTemporaryFile(_IN_MEMORY) as waiting:
                pickle.dump(row, waiting)
                count = 1
                for later in rows:
                    self._note(later)
                    pickle.dump(later, waiting)
                    count += 1
                waiting.seek(0)
                yield from (pickle.load(waiting) for _ in range(count))

    def _note(self, row: Read) -> bool:
        """Whether the row has an ambiguous date."""
        ambiguous = False
        for name, value in row.fields.items() if isinstance(row, Row) else ():
            if (field := field_named(name)) in _TIMES and (order := order_shown(value)):
                if order == "either":
                    ambiguous = True
                else:
                    self._shown[field].add(order)
        return ambiguous
