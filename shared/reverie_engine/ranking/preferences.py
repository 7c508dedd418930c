"""The standing preferences that bear on a task. They seldom share a word with it."""

import re

import numpy as np

from reverie_engine.hrm.rows import BY_ASSISTANT, SYNTHETIC
from reverie_engine.ranking import kinds
from reverie_engine.ranking.search import Search

_NOMINATED = 32
_LEAST_ODDS = -1.0  # that it is a standing one
_SURE_ODDS = 2.0  # beyond which only closeness counts
_PER_ODDS = _FOR_KEYWORDS = 0.1  # in units of closeness
# How close one must come, for any to be given: to a task, and to a few bare keywords.
_GATE, _KEYWORDS_GATE, _FEW_WORDS = 0.08, 0.25, 3
_QUESTION = re.compile(
    r"\?\s*$|^\W*(?:wh(?:o|at|en|ere|ich|y)|how|is|are|does|did|explain|tell me)\b", re.I
)
_ASKS_ADVICE = re.compile(
    r"\b(?:should|shall|could|would|can|recommend\w*|suggest\w*|best|good|great|ideas?|tips|advice"
    r"|some|ways?|options|help|how (?:do I|do we|to)|(?:what|where) to)\b",
    re.I,
)
_ASKS_PAST = re.compile(r"^\W*(?:\w+ ){0,3}(?:did|was|were|has|does)\b", re.I)


def most_among(count: int) -> int:
    """How many of a pack's rows may be preferences."""
    return min(count // 2, 10)


def is_task(query: str) -> bool:
    """As against a question of fact."""
    asks_advice = _ASKS_ADVICE.search(query) and not _ASKS_PAST.search(query)
    return bool(asks_advice) or not _QUESTION.search(query)


def bearing(search: Search, unrelated: float) -> list[tuple[int, float, float]]:
    """After `rank`: each one's row, merit and similarity, the best first."""
    view, scan, hrm = search.view, search.scan, search.view.hrm
    floor = search.query.min_similarity
    usable = hrm.rows.flags.view()[search.pool] & (BY_ASSISTANT | SYNTHETIC) == 0
    usable &= search.pool_similarity >= (-1 if floor is None else floor)
    usable &= ~view.extracted[search.pool]
    rows, similarity = search.pool[usable], search.pool_similarity[usable]
    closeness = (similarity - unrelated) / max(1 - unrelated, 1e-3)
    closeness += _FOR_KEYWORDS * np.minimum(scan.bm25[rows] / scan.full_bm25, 1)
    rough = closeness + 2 * _PER_ODDS * kinds.by_vector(hrm, rows)[:, 0]
    found, gate = [], _GATE if len(search.query.text.split()) > _FEW_WORDS else _KEYWORDS_GATE
    for place in np.argsort(-rough, kind="stable")[:_NOMINATED].tolist():
        odds = kinds.kinds_at(hrm, int(rows[place])).standing
        merit = float(closeness[place]) + _PER_ODDS * min(odds, _SURE_ODDS)
        if odds > _LEAST_ODDS and merit > 0 and view.successor(int(rows[place])) is None:
            found.append((merit, place))
    best = sorted(found, key=lambda one: -one[0])[: most_among(search.query.k)]
    if gate == _KEYWORDS_GATE:
        best = [one for one in best if closeness[one[1]] >= gate]
    if not any(closeness[place] >= gate for _, place in best):
        return []
    return [(int(rows[place]), merit, float(similarity[place])) for merit, place in best]
