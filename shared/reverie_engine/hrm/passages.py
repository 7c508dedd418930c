"""The vectors of each row's passages.

Rows with the same text share their codes. Each passage also has its vector's sign bits, an eighth
of the size, which are what a scan of a large HRM reads.
"""

from collections.abc import Mapping, Sequence, Sized
from itertools import chain

import numpy as np

from reverie.protocol.vectors import Vector
from reverie_engine.hrm.columns import Array, Column, Table

_SIGN_BATCH = 16_384


class Passages(Table):
    name = "passages"

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions
        self.words = -(-dimensions // 64)
        # For each row. A count of 0 means that it is pending.
        self.first = Column("i", "first")
        self.count = Column("H", "count")
        # For each passage.
        self.row = Column("i", "row")
        self.slot = Column("i", "slot")
        self.signs = Column("Q", "signs")
        # For each slot.
        self.codes = Column("b", "codes")
        self.scale = Column("f", "scale")

    def add_rows(self, count: int) -> None:
        for column in (self.first, self.count):
            column.extend_bytes(bytes(count * column.values.itemsize))

    def has(self, row: int) -> bool:
        return bool(self.count.values[row])

    def attach(self, given: Mapping[int, Sequence[Vector]]) -> None:
        """Gives each row its vectors."""
        if not given:
            return
        vectors, start = [*chain.from_iterable(given.values())], len(self.scale.values)
        self.codes.extend_bytes(b"".join([vector.int8 for vector in vectors]))
        self.scale.append_all([vector.scale for vector in vectors])
        self._link(given, range(start, start + len(vectors)))

    def share(self, row: int, twin: int) -> None:
        slots = self._slots(twin)
        self._link({row: slots}, slots)

    def vectors(self, row: int, most: int | None = None) -> list[Vector]:
        size, codes = self.dimensions, self.codes.values
        return [
            Vector(codes[slot * size : (slot + 1) * size].tobytes(), self.scale.values[slot])
            for slot in self._slots(row)[:most]
        ]

    def code_matrix(self) -> Array:
        return self.codes.view().reshape(-1, self.dimensions)

    def arrays(self) -> tuple[Array, Array, Array, Array, Array]:
        """What a kernel needs to get from a row to its vectors."""
        first, count, slot = self.first.view(), self.count.view(), self.slot.view()
        return first, count, slot, self.code_matrix(), self.scale.view()

    def sign_matrix(self) -> Array:
        self.settle()
        return self.signs.view().reshape(-1, self.words)

    def settle(self) -> None:
        """Computes the sign bits that are missing."""
        for start in range(len(self.signs) // self.words, len(self.slot), _SIGN_BATCH):
            slots = self.slot.view()[start : start + _SIGN_BATCH]
            self.signs.extend(pack_bits(self.code_matrix()[slots] > 0))

    def _slots(self, row: int) -> Sequence[int]:
        first = self.first.values[row]
        return self.slot.values[first : first + self.count.values[row]]

    def _link(self, passages: Mapping[int, Sized], slots: Sequence[int]) -> None:
        firsts, counts, start = self.first.values, self.count.values, len(self.slot.values)
        owners: list[int] = []
        for row, own in passages.items():
            firsts[row], counts[row] = start + len(owners), len(own)
            owners += [row] * len(own)
        self.row.append_all(owners)
        self.slot.append_all(slots)


def pack_bits(bits: Array) -> Array:
    """Each row of booleans as 64-bit words, padded with zeros."""
    packed = np.packbits(bits, axis=1)
    if spare := -packed.shape[1] % 8:
        packed = np.pad(packed, ((0, 0), (0, spare)))
    return packed.view(np.uint64)
