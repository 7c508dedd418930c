"""The probes' verdict on rows of an HRM."""

import numpy as np

from reverie_engine.embedding.vectors import dequantise
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.rows import BY_ASSISTANT, SYNTHETIC
from reverie_engine.hrm.tables import Cache, Hrm
from reverie_engine.hrm.view import View
from reverie_engine.text import probes, terms
from reverie_engine.text.probes import Kinds

_CACHED_ROWS = 8192


class _Judged(Cache):
    def __init__(self) -> None:
        self.by_row: dict[int, Kinds] = {}
        self.telling: dict[int, bool] = {}  # for rows of those


def kinds_at(hrm: Hrm, row: int) -> Kinds:
    judged = hrm.cache(_Judged).by_row
    if row in judged:
        return judged[row]
    text, vectors = hrm.rows.content(row), hrm.passages.vectors(row, most=1)
    start = terms.after_speaker(text, hrm.rows.record(row).source)
    kinds = probes.kinds_of(text, dequantise(vectors[0]) if vectors else None, hrm.space, start)
    if len(judged) >= _CACHED_ROWS:
        judged.clear()
        hrm.cache(_Judged).telling.clear()
    if vectors:
        judged[row] = kinds
    return kinds


def by_vector(hrm: Hrm, rows: Array) -> Array:
    """The vectors' part in standing, lasting and chatter: a cheap way to nominate rows."""
    first, count, slot, codes, scale = hrm.passages.arrays()
    found, embedded = np.zeros((len(rows), 3), np.float32), count[rows] > 0
    slots = slot[first[rows[embedded]]]
    found[embedded] = codes[slots] @ probes.axes(hrm.space).T * scale[slots, None]
    return found


def told(view: View) -> Array:
    """A mask of the facts that the agent was told, and that no model or assistant made of those."""
    return view.facts & ~view.flagged(BY_ASSISTANT | SYNTHETIC) & ~view.extracted


def told_at(hrm: Hrm, row: int) -> tuple[int, int]:
    """Orders rows as they were told. One about the future counts from when it was said."""
    return min(hrm.rows.occurred_at.values[row], hrm.rows.ts.values[row]), row


def says_something(hrm: Hrm, row: int) -> bool:
    if hrm.rows.flags.values[row] & BY_ASSISTANT:
        return False
    judged = hrm.cache(_Judged)
    if row in judged.telling:
        return judged.telling[row]
    kinds = kinds_at(hrm, row)
    telling = probes.is_telling(hrm.rows.content(row)[slice(*kinds.span)], kinds)
    if row in judged.by_row:
        judged.telling[row] = telling
    return telling
