"""Filters, as a mask over rows."""

from typing import Any

import numpy as np
from msgspec import Struct

from reverie_engine.hrm import where
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.rows import name_code
from reverie_engine.hrm.tables import Hrm
from reverie_engine.text.terms import tag_term


class RowFilter(Struct, frozen=True, kw_only=True):
    since: int | None = None  # these two bound `occurred_at`, inclusively
    until: int | None = None
    source: str | None = None
    conversation: str | None = None
    tags: list[str] | None = None
    where: dict[str, Any] | None = None

    def narrowed(self, mask: Array, hrm: Hrm) -> Array:
        """The rows of the mask that pass."""
        rows, size = hrm.rows, len(mask)
        if self.since is not None:
            mask = mask & (rows.occurred_at.view()[:size] >= self.since)
        if self.until is not None:
            mask = mask & (rows.occurred_at.view()[:size] <= self.until)
        for column, name in ((rows.source, self.source), (rows.conversation, self.conversation)):
            if name is not None:
                mask = mask & (column.view()[:size] == name_code(name))
        for tag in self.tags or ():
            hrm.settle()
            tagged = np.zeros(len(rows), bool)
            for run in hrm.postings.runs_with(tag_term(tag)):
                tagged[run] = True
            mask = mask & tagged[:size]
        if self.where:
            mask = mask & where.matching(hrm, self.where)[:size]
        return mask
