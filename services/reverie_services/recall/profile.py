"""What describes an agent when nothing in particular is asked.

It is what they want, what holds now and what is coming up. Whatever a later memory so much as seems
to outdate is left out, since a profile loses little by a gap and much by a falsehood.
"""

import math

import numpy as np

from reverie.protocol import events, paging
from reverie.protocol.searching import ProfileReply, ProfileRow
from reverie.protocol.times import DAY
from reverie.protocol.views import Memory
from reverie_engine.embedding.vectors import dequantise, in_model
from reverie_engine.hrm import extracts
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.rows import BY_ASSISTANT
from reverie_engine.hrm.view import View
from reverie_engine.ranking import kinds
from reverie_engine.ranking.preferences import Retractions
from reverie_engine.ranking.rivals import Rivals
from reverie_engine.reading.memories import newest
from reverie_engine.reading.suggestions import is_settled, open_pair
from reverie_engine.reading.views import memory_in, viewpoint

_RECENT, _NOMINATED = 2000, 150
_DOUBT = 0.15  # the confidence in a change at which a memory is left out
_SAME = 0.55  # the cosine at which two lines say too nearly the same
_MOST_UPCOMING = 4
_LEAST_LASTING = -0.5  # the log of the odds that it holds for a while
_FOR_NEWS = 3  # a change is worth a line, though it reads as an event


def profile(
    view: View, limit: int, identity: str | None, unrelated: float, max_bytes: int
) -> ProfileReply:
    hrm, table = view.hrm, view.hrm.rows
    told = np.flatnonzero(view.recallable & ~view.synthetic & ~view.flagged(BY_ASSISTANT))
    occurred_at = table.occurred_at.view()
    ahead = occurred_at[told] > max(view.clock, table.ts.view()[told].max(initial=0))
    upcoming = told[ahead][np.argsort(occurred_at[told[ahead]], kind="stable")][
        :_NOMINATED
    ].tolist()
    past = [row for row in _nominated(view, told[~ahead]) if kinds.says_something(hrm, row)]
    successors = _successors(view, past, unrelated)
    news = set(successors.values())
    merits = {row: _merit(view, row) + _FOR_NEWS * (row in news) for row in past}
    past = [row for row in past if row not in successors and (row in news or _lasts(view, row))]
    past.sort(key=lambda row: -merits[row])
    upcoming = [row for row in upcoming if view.successor(row) is None][:_MOST_UPCOMING]

    wanted = {row for row in past if _is_standing(view, row)}
    same = in_model(_SAME, unrelated)
    standing = _varied(view, [row for row in past if row in wanted], limit, same)
    facts = _varied(view, [row for row in past if row not in wanted], limit, same)
    imagined = newest(table, np.flatnonzero(view.recallable & view.synthetic), limit // 3).tolist()
    # Each kind has its turn, so that a small budget has some of all.
    groups = [(facts, 1), (standing, 1.5), (upcoming, 3), (imagined, 3)]
    turns = [(place * step, row) for rows, step in groups for place, row in enumerate(rows)]
    rows = (
        ProfileRow(memory_in(view, row, Memory), row in standing, kinds.kinds_at(hrm, row).span)
        for _, row in sorted(turns)[:limit]
    )
    return ProfileReply(paging.fitting(rows, max_bytes * 7 // 8), identity, viewpoint(view))


def _nominated(view: View, rows: Array) -> list[int]:
    table = view.hrm.rows
    heavy = rows[table.importance.view()[rows] > 0.5]
    rows = np.union1d(newest(table, rows, _RECENT), newest(table, heavy, _RECENT))
    lasting = kinds.by_vector(view.hrm, rows)[:, :2].max(axis=1)
    rough = lasting + 8 * table.importance.view()[rows]
    return [int(row) for row in rows[np.lexsort((-rows, -rough))[:_NOMINATED]]]


def _merit(view: View, row: int) -> float:
    table, own = view.hrm.rows, kinds.kinds_at(view.hrm, row)
    days = max(view.clock - table.occurred_at.values[row], 0) / DAY
    ageing = 0 if own.standing > 0 else 0.3 * math.log1p(days)
    importance: float = table.importance.values[row]
    return max(own.lasting, own.standing) + 8 * importance + bool(view.extracted[row]) - ageing


def _is_standing(view: View, row: int) -> bool:
    return kinds.kinds_at(view.hrm, row).standing > 0 and not view.extracted[row]


def _lasts(view: View, row: int) -> bool:
    """What was stored as a note was thought worth keeping. A turn of a chat has to show it."""
    table, own = view.hrm.rows, kinds.kinds_at(view.hrm, row)
    chosen = not table.conversation.values[row] or table.importance.values[row] > 0.5
    return chosen or max(own.lasting, own.standing) > _LEAST_LASTING


def _successors(view: View, rows: list[int], unrelated: float) -> dict[int, int]:
    """The rows that are or seem outdated, each with the row that says so."""
    hrm = view.hrm
    entries = np.flatnonzero(hrm.journal.of_kind(events.SuggestEvent, view.entries))
    cited = np.isin(hrm.journal.cites.origin.view(), hrm.rows.origin.view()[rows])
    entries = np.intersect1d(entries, hrm.journal.cites.owner.view()[cited])
    found = dict(filter(None, (open_pair(view, entry) for entry in entries.tolist())))
    for pair in Rivals(view).among(rows):
        if pair.confidence() >= _DOUBT and not is_settled(view, pair.old, pair.new):
            found[pair.old] = pair.new
    retractions = Retractions(view, unrelated)
    for row in rows:
        turn = view.row_of(extracts.last_source(hrm, row) or "") if view.extracted[row] else None
        for own in [row] if turn is None else [row, turn]:
            later = found.get(own, view.successor(own))
            if later is None and _is_standing(view, own):
                later = retractions.of(own)
            if later is not None:
                found[row] = later
    return found


def _varied(view: View, rows: list[int], limit: int, same: float) -> list[int]:
    """The first rows that are not much like one before them, or its source."""
    chosen, vectors, sources = list[int](), list[Array](), set[str]()
    for row in rows:
        record = view.hrm.rows.record(row)
        own = {record.memory_id, *(record.derived_from if view.extracted[row] else ())}
        vector = [dequantise(one) for one in view.hrm.passages.vectors(row, most=1)]
        crowded = len(rows) > limit and any(a @ b > same for a in vector for b in vectors)
        if len(chosen) < limit and not crowded and sources.isdisjoint(own):
            chosen.append(row)
            vectors += vector
            sources |= own
    return chosen
