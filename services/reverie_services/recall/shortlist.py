"""What wander and dream draw their seeds from: at most 64 rows, the same for the same seed.

They are a prompt's neighbours, the memories linked to those, and a sample spread over all ages.
"""

import numpy as np

from reverie.protocol import events, paging
from reverie.protocol.simulation import Shortlist, ShortlistReply, ShortRow
from reverie.protocol.vectors import Vector
from reverie_engine.embedding.vectors import QueryVector, dequantise
from reverie_engine.hrm import spacetime
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.view import View
from reverie_engine.ranking import kinds
from reverie_engine.ranking.search import Query, Search
from reverie_engine.reading.memories import newest
from reverie_engine.reading.views import memory_in, viewpoint

SIZE = 64
NEIGHBOURS = 28
_RECENT, _LINKED, _SYNTHETIC = 6, 8, 6
_SAMPLE = 512
_TEXT_CHARACTERS = 4000


def gather(
    view: View,
    request: Shortlist,
    prompted: tuple[Search, QueryVector | None] | None,
    soul: Vector | None,
    unrelated: float,
    max_bytes: int,
) -> ShortlistReply:
    rng, table = np.random.default_rng(request.seed), view.hrm.rows
    facts = np.flatnonzero(view.recallable & ~view.synthetic)
    if not len(facts):
        rows, relevance = facts, np.zeros(0)
    elif prompted:
        rows, relevance = _around(view, *prompted, facts, facts[:0], rng)
    elif request.heavy:
        rows, relevance = _recent_and_heavy(view, facts)
    else:
        past = facts[table.occurred_at.view()[facts] <= view.clock]
        latest = newest(table, past if len(past) else facts, 3 * _RECENT)
        # The most telling of them, since a talk ends with its goodbyes.
        silent = [not kinds.says_something(view.hrm, row) for row in latest.tolist()]
        lasting = [kinds.kinds_at(view.hrm, row).lasting for row in latest.tolist()]
        recent = latest[np.lexsort((np.negative(lasting), np.array(silent)))[:_RECENT]]
        rows, relevance = _around(view, *_like(view, int(rng.choice(recent))), facts, recent, rng)
    described = (
        _described(view, int(row), float(score), float(mass))
        for row, score, mass in zip(rows, relevance, view.mass(rows), strict=True)
    )
    page = paging.fitting(described, max_bytes - 16_384)
    return ShortlistReply(page, len(facts), soul, view.hrm.space, viewpoint(view), unrelated)


def _like(view: View, row: int) -> tuple[Search, QueryVector | None]:
    """A search with this memory as its query."""
    query = Query(view.hrm.rows.content(row)[:300], k=NEIGHBOURS)
    vectors = view.hrm.passages.vectors(row)
    return Search(view, query), QueryVector(dequantise(vectors[0])) if vectors else None


def _around(
    view: View,
    search: Search,
    vector: QueryVector | None,
    facts: Array,
    recent: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    ranking = search.rank(vector)
    ordered = ranking.rows[np.argsort(-ranking.relevance * ranking.mass_gain, kind="stable")]
    synthetic = view.synthetic[ordered]
    near = ordered[~synthetic | (np.cumsum(synthetic) <= _SYNTHETIC)][:NEIGHBOURS]
    chosen = dict.fromkeys([*recent.tolist(), *near.tolist(), *_linked(view, near)])
    others = rng.choice(facts, min(len(facts), _SAMPLE), replace=False)
    others = others[~np.isin(others, list(chosen))]
    others = others[np.argsort(view.hrm.rows.occurred_at.view()[others], kind="stable")]
    room = min(SIZE - len(chosen), len(others))
    spread = others[np.linspace(0, len(others) - 1, room).round().astype(int)]
    final = search.rerank(np.array([*chosen, *spread], np.int32))
    return final.rows, final.relevance * final.mass_gain


def _recent_and_heavy(view: View, facts: Array) -> tuple[Array, Array]:
    table = view.hrm.rows
    rows = newest(table, facts, 4 * SIZE)
    mass, age = view.mass(rows), view.clock - table.occurred_at.view()[rows]
    weight = mass * spacetime.recency(age, mass, table.arousal.view()[rows])
    best = np.argsort(-weight, kind="stable")[:SIZE]
    return rows[best], mass[best] / (1 + mass[best])


def _linked(view: View, rows: Array) -> list[int]:
    """The memories at the other end of these rows' latest links."""
    table, journal = view.hrm.rows, view.hrm.journal
    pairs = journal.citations(journal.of_kind(events.LinkEvent, view.entries))[1].reshape(-1, 2)
    partners = pairs[:, ::-1][np.isin(pairs, table.origin.view()[rows])][::-1][: 4 * _LINKED]
    found = (
        view.row_of(table.record(origin).memory_id) for origin in dict.fromkeys(partners.tolist())
    )
    return [row for row in found if row is not None and view.recallable[row]][:_LINKED]


def _described(view: View, row: int, relevance: float, mass: float) -> ShortRow:
    vector = next(iter(view.hrm.passages.vectors(row, most=1)), None)
    described = memory_in(view, row, ShortRow, relevance=relevance, mass=mass, vector=vector)
    described.content = described.content[:_TEXT_CHARACTERS]
    return described
