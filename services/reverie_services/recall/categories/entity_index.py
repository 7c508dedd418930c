"""What categories look up in an HRM. Rows never change, so it is kept, and only grows."""

from collections import defaultdict

import numpy as np

from reverie.protocol.ids import code_of
from reverie_engine.hrm.columns import Array, Column
from reverie_engine.hrm.rows import MAY_CLASSIFY, Rows
from reverie_engine.hrm.tables import Cache
from reverie_services.recall.categories.statements import Reading, entity_key, introductions

_KEPT_ROWS = 16_384


class EntityIndex(Cache):
    def __init__(self) -> None:
        # Each by an entity's key.
        self.statements: dict[str, list[tuple[int, str]]] = defaultdict(list)  # row and category
        self.named: dict[str, list[int]] = defaultdict(list)  # rows that may classify it
        self.sources: dict[str, list[int]] = defaultdict(list)  # codes of its spellings as a source
        self._stated: set[int] = set()  # the `subject_code` of each key of `statements`
        self._known_sources = {0}
        self._introductions: dict[int, list[tuple[str, str]]] = {}
        self._subjects = Column("I")  # for each row; 0 until it is first asked for

    def catch_up(self, rows: Rows, at_most: int | None = None) -> bool:
        """Whether it now covers every row."""
        start = len(self._subjects)
        flags = rows.flags.view()[start:][:at_most]
        self._subjects.extend(np.zeros(len(flags), np.uint32))
        for row in (start + np.flatnonzero(flags & MAY_CLASSIFY)).tolist():
            reading = read_row(rows, row)
            for key, category in reading.statements:
                self.statements[key].append((row, category))
                self._stated.add(subject_code(key))
            if reading.classifies and reading.entity:
                self.named[entity_key(reading.entity)].append(row)
        sources = rows.source.view()[start : start + len(flags)]
        for code, offset in np.transpose(np.unique(sources, return_index=True)).tolist():
            if code not in self._known_sources:
                self._known_sources.add(code)
                self.sources[entity_key(rows.record(start + offset).source or "")].append(code)
        return len(self._subjects) == len(rows)

    def subjects(self, table: Rows, rows: Array) -> Array:
        """The `subject_code` of the entity that each row is about."""
        for row in rows[self._subjects.view()[rows] == 0].tolist():
            entity = read_row(table, row).entity
            self._subjects.values[row] = subject_code(entity_key(entity or ""))
        return self._subjects.view()[rows]

    def introductions(self, table: Rows, row: int) -> list[tuple[str, str]]:
        if row not in self._introductions:
            if len(self._introductions) >= _KEPT_ROWS:
                self._introductions.clear()
            self._introductions[row] = introductions(table.content(row))
        return self._introductions[row]

    def about_stated(self, table: Rows, rows: Array) -> list[int]:
        """The rows that may be about an entity whose category is stated somewhere."""
        subjects = zip(rows.tolist(), self.subjects(table, rows).tolist(), strict=True)
        return [row for row, code in subjects if code in self._stated]


def subject_code(key: str) -> int:
    """Short, so a match only nominates a row."""
    return code_of(key) & 0xFFFFFFFF | 1


def read_row(rows: Rows, row: int) -> Reading:
    record = rows.record(row)
    return Reading(rows.content(row), record.source, record.metadata)
