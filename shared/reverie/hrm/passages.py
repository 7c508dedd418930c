"""The vectors of each row's passages.

Rows with the same text share their codes. Each passage also has its vector's sign bits, an eighth
of the size, which are what a scan of a large HRM reads.
"""

from collections.abc import Sequence

import numpy as np

from reverie.embedding.space import Vector
from reverie.hrm.columns import Array, Column, Table

_SIGN_BATCH = 16_384


class Passages(Table):
    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions
        self.words = -(-dimensions // 64)
        # For each row. A count of 0 means that it is pending.
        self.first = Column("i")
        self.count = Column("H")
        # For each passage.
        self.row = Column("i")
        self.slot = Column("i")
        self.signs = Column("Q")
        # For each slot.
        self.codes = Column("b")
        self.scale = Column("f")

    def add_row(self) -> None:
        self.first.append(0)
        self.count.append(0)

    def has(self, row: int) -> bool:
        return bool(self.count.values[row])

    def attach(self, row: int, vectors: Sequence[Vector]) -> None:
        start = len(self.scale.values)
        for vector in vectors:
            self.codes.extend_bytes(vector.int8)
            self.scale.append(vector.scale)
        self._link(row, range(start, len(self.scale.values)))

    def share(self, row: int, twin: int) -> None:
        self._link(row, self._slots(twin))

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

    def _link(self, row: int, slots: Sequence[int]) -> None:
        self.first.values[row] = len(self.slot.values)
        self.count.values[row] = len(slots)
        for slot in slots:
            self.row.append(row)
            self.slot.append(slot)


def pack_bits(bits: Array) -> Array:
    """Each row of booleans as 64-bit words, padded with zeros."""
    packed = np.packbits(bits, axis=1)
    if spare := -packed.shape[1] % 8:
        packed = np.pad(packed, ((0, 0), (0, spare)))
    return packed.view(np.uint64)
