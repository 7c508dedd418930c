"""Memories that say the same: those with one text, source, set of tags and metadata."""

from collections import defaultdict

import msgspec
import numpy as np

from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.rows import HAS_METADATA, SYNTHETIC, TAGGED
from reverie_engine.hrm.view import View


def groups(view: View, rows: Array) -> list[list[int]]:
    """The places in `rows` of each set of repeats.

    A dream or a superseded row joins no fact, and what is upcoming only joins its own moment.
    """
    table = view.hrm.rows
    texts = table.text.view().take(rows)
    ordered = np.sort(texts)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return []
    found = defaultdict(list)
    for place in np.flatnonzero(np.isin(texts, repeated)).tolist():
        row, labels = int(rows[place]), b""
        flags = table.flags.values[row]
        if flags & (TAGGED | HAS_METADATA):
            record = table.record(row)
            labels = msgspec.json.encode((sorted({*record.tags}), record.metadata), order="sorted")
        upcoming = max(table.occurred_at.values[row], view.clock)
        standing = flags & SYNTHETIC, view.successor(row), upcoming
        found[table.text.values[row], table.source.values[row], labels, standing].append(place)
    return [places for places in found.values() if len(places) > 1]
