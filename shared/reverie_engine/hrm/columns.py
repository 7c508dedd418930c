"""Growable arrays, which are all that an HRM is made of.

A `Column` only grows at its end, so a numpy view of it stays right for the rows that it covers.
`Blobs` and `KeyIndex` are built from columns, and so any `Table` is saved by saving those.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from struct import Struct, pack
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_BYTES_AN_ENTRY = 130  # of a dict, with a short key
_halves = Struct("<QQ").unpack


class Column:
    """Numbers of one `array` type code: cheap to append one by one, and free to view in numpy.

    `array` grows by `realloc`, which does not copy large blocks. It cannot grow while a view is
    alive, so then the column moves on to a copy. The `name` is the one that files know it by.
    """

    __slots__ = ("name", "values")

    def __init__(self, type_code: str, name: str = "") -> None:
        self.name = name
        self.values: array[Any] = array(type_code)

    def __len__(self) -> int:
        return len(self.values)

    def view(self) -> Array:
        return np.frombuffer(self.values, self.values.typecode)

    def find(self, value: int) -> int | None:
        """Where a sorted column has the value."""
        index = bisect_left(self.values, value)
        return index if index < len(self.values) and self.values[index] == value else None

    def append(self, value: float) -> None:
        try:
            self.values.append(value)
        except BufferError:
            self.values = self.values[:]
            self.values.append(value)

    def append_all(self, values: Sequence[float]) -> None:
        """`pack` converts numbers four times as fast as `array.extend`."""
        self.extend_bytes(pack(f"{len(values)}{self.values.typecode}", *values))

    def extend_bytes(self, data: bytes | memoryview) -> None:
        try:
            self.values.frombytes(data)
        except BufferError:
            self.values = self.values[:]
            self.values.frombytes(data)

    def extend(self, values: Array) -> None:
        self.extend_bytes(values.astype(self.values.typecode, copy=False).tobytes())

    def replace_from(self, start: int, values: Array) -> None:
        try:
            del self.values[start:]
        except BufferError:
            self.values = self.values[:start]
        self.extend(values)


class Table:
    """Anything made of columns and other tables.

    A file holds each column under the dotted path of these names, so they can never change.
    """

    name: str

    def columns(self) -> Iterator[tuple[str, Column]]:
        for part in vars(self).values():
            if isinstance(part, Column):
                yield part.name, part
            elif isinstance(part, Table):
                yield from ((f"{part.name}.{inner}", column) for inner, column in part.columns())

    def size(self) -> int:
        """In bytes."""
        size = 0
        for part in vars(self).values():
            if isinstance(part, Column):
                size += len(part.values) * part.values.itemsize
            elif isinstance(part, Table):
                size += part.size()
            elif isinstance(part, np.ndarray):
                size += part.nbytes
            elif isinstance(part, dict | set):
                size += _BYTES_AN_ENTRY * len(part)
        return size


class Blobs(Table):
    """Byte strings, end to end."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.data = Column("B", "data")
        self.ends = Column("q", "ends")

    def __getitem__(self, index: int) -> bytes:
        ends = self.ends.values
        return self.data.values[ends[index - 1] if index else 0 : ends[index]].tobytes()

    def __len__(self) -> int:
        return len(self.ends.values)

    def take(self, indexes: Array, budget: int) -> list[bytes]:
        """These blobs, as far as the one that uses up the budget of bytes."""
        data, ends = memoryview(self.data.values), self.ends.view()
        starts, ends = np.where(indexes > 0, ends[indexes - 1], 0), ends[indexes]
        count = np.searchsorted(np.cumsum(ends - starts), budget) + 1
        return [data[span].tobytes() for span in map(slice, starts[:count].tolist(), ends.tolist())]

    def add(self, *blobs: bytes) -> None:
        self.ends.append_all([*accumulate(map(len, blobs), initial=len(self.data.values))][1:])
        self.data.extend_bytes(b"".join(blobs))


class KeyIndex(Table):
    """A map from 16-byte hashes to integers, at 24 bytes an entry where a dict takes 130."""

    _MAX_RECENT = 32_768  # keys that wait in a dict, since a merge rewrites the columns

    def __init__(self, name: str) -> None:
        self.name = name
        self.high = Column("Q", "high")  # sorted; of equal keys, the newest is first
        self.low = Column("Q", "low")
        self.value = Column("q", "value")
        self._recent: dict[bytes, int] = {}
        self._buckets: array[int] | None = None  # where each value of the top 16 bits starts

    def get(self, key: bytes) -> int | None:
        value = self._recent.get(key)
        highs = self.high.values
        if value is not None or not highs:
            return value
        high, low = _halves(key)
        if buckets := self._buckets:
            index = bisect_left(highs, high, buckets[high >> 48], buckets[(high >> 48) + 1])
        else:
            index = bisect_left(highs, high)
        while index < len(highs) and highs[index] == high:
            if self.low.values[index] == low:
                return int(self.value.values[index])
            index += 1
        return None

    def put(self, key: bytes, value: int) -> None:
        self._recent[key] = value
        if len(self._recent) >= self._MAX_RECENT:
            self._merge_recent()

    def columns(self) -> Iterator[tuple[str, Column]]:
        self._merge_recent()
        return super().columns()

    def _merge_recent(self) -> None:
        if not self._recent:
            return
        keys = np.frombuffer(b"".join(self._recent), "<u8").reshape(-1, 2)
        values = np.fromiter(self._recent.values(), np.int64)
        order = np.argsort(keys[:, 0])
        places = np.searchsorted(self.high.view(), keys[order, 0])
        for column, new in ((self.high, keys[:, 0]), (self.low, keys[:, 1]), (self.value, values)):
            column.replace_from(0, np.insert(column.view(), places, new[order]))
        self._recent = {}
        if len(self.high) >= self._MAX_RECENT:
            starts = np.searchsorted(self.high.view(), np.arange(1 << 16, dtype=np.uint64) << 48)
            self._buckets = array("i", np.append(starts, len(self.high)).astype("i").tobytes())
