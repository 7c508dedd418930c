"""Which memories something was made from, so that it can end when they do."""

from collections.abc import Iterable

import numpy as np

from reverie.protocol.ids import code_of
from reverie_engine.hrm.columns import Column, Table
from reverie_engine.hrm.rows import NO_ROW, Rows


class References(Table):
    def __init__(self, name: str) -> None:
        self.name = name
        self.owner = Column("i", "owner")  # a row, or a journal entry
        self.code = Column("q", "code")  # the memory's id, hashed
        self.origin = Column("i", "origin")  # its first row; `NO_ROW` if it did not exist yet

    def __len__(self) -> int:
        return len(self.owner)

    def add(self, owner: int, memory_ids: Iterable[str], rows: Rows) -> None:
        for memory_id in memory_ids:
            last = rows.last_of(memory_id)
            self.owner.append(owner)
            self.code.append(code_of(memory_id))
            self.origin.append(NO_ROW if last == NO_ROW else rows.origin.values[last])

    def owners_citing(self, memory_ids: list[str]) -> list[int]:
        if not len(self):
            return []
        citing = np.isin(self.code.view(), [code_of(memory_id) for memory_id in memory_ids])
        return np.unique(self.owner.view()[citing]).tolist()
