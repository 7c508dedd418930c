"""A request's filters, as a mask over rows."""

import numpy as np

from reverie.api.requests import Filters
from reverie.events import moment_of
from reverie.hrm import where
from reverie.hrm.columns import Array
from reverie.hrm.medium import Hrm
from reverie.hrm.rows import name_code
from reverie.terms import tag_term


def narrowed(mask: Array, hrm: Hrm, filters: Filters) -> Array:
    """The rows of the mask that pass every filter."""
    rows, size = hrm.rows, len(mask)
    if (since := moment_of(filters.since, "since")) is not None:
        mask = mask & (rows.occurred_at.view()[:size] >= since)
    if (until := moment_of(filters.until, "until", upper=True)) is not None:
        mask = mask & (rows.occurred_at.view()[:size] <= until)
    for column, name in ((rows.source, filters.source), (rows.conversation, filters.conversation)):
        if name is not None:
            mask = mask & (column.view()[:size] == name_code(str(name)))
    for tag in filters.tags or ():
        hrm.settle()
        tagged = np.zeros(len(rows), bool)
        for run in hrm.postings.runs_with(tag_term(tag)):
            tagged[run] = True
        mask = mask & tagged[:size]
    if filters.where:
        mask = mask & where.matching(hrm, filters.where)[:size]
    return mask
