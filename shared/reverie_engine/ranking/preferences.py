"""The standing preferences that bear on a task. They seldom share a word with it."""

import re

import numpy as np

from reverie_engine.embedding.vectors import dequantise, in_model
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.rows import BY_ASSISTANT, SYNTHETIC
from reverie_engine.hrm.view import View
from reverie_engine.ranking import kinds
from reverie_engine.ranking.search import Search
from reverie_engine.text import probes, terms
from reverie_engine.text.changes import CHANGE
from reverie_engine.text.retractions import LEAST_COSINE, takes_back

_NOMINATED = 32
_LEAST_ODDS = -1.0  # that it is a standing one
_SURE_ODDS = 2.0  # beyond which only closeness counts
_PER_ODDS = _FOR_KEYWORDS = 0.1  # in units of closeness
# How close one must come, for any to be given: to a task, and to a few bare keywords.
_GATE, _KEYWORDS_GATE, _FEW_WORDS = 0.08, 0.25, 3
_FOR_DIET = 0.3
_CHANGES, _COMPARED = 300, 4
_A_WORD = 8  # of the latest rows that hold it
_ABOUT_FOOD = re.compile(
    r"\b(?:cook|bak(?:e|ing)|recipe|eat|food|meal|dinner|lunch|breakfast|brunch|supper|snack|menu"
    r"|restaurant|takea?(?:way|out)|dessert|cake|dish|picnic|cater|grocer|cuisine|barbecue)",
    re.I,
)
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
    if _ABOUT_FOOD.search(search.query.text):
        rows, similarity, closeness = _with_diets(search, rows, similarity, closeness)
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


def _with_diets(
    search: Search, rows: Array, similarity: Array, closeness: Array
) -> tuple[Array, Array, Array]:
    """An allergy bears on any meal, however little alike the two texts are."""
    view = search.view
    holding = _latest_with(view, terms.terms_of(probes.DIETS))
    if search.query.min_similarity is None:
        unseen = np.setdiff1d(holding, rows)
        rows = np.concatenate([rows, unseen])
        similarity, closeness = (np.pad(own, (0, len(unseen))) for own in (similarity, closeness))
    return rows, similarity, closeness + _FOR_DIET * np.isin(rows, holding)


def _latest_with(view: View, words: list[int]) -> Array:
    """For each word, the last few facts that hold it."""
    found, usable = [np.empty(0, np.int32)], view.admitted & kinds.told(view)
    for word in set(words):
        holding = np.concatenate([*view.hrm.postings.runs_with(word), found[0]][::-1])
        holding = holding[holding < view.size]
        found.append(holding[usable[holding]][-_A_WORD:])
    return np.unique(np.concatenate(found))


class Retractions:
    """Which standing rows are taken back, by one of the latest facts that tell of a change."""

    def __init__(self, view: View, unrelated: float) -> None:
        self._view, self._least = view, in_model(LEAST_COSINE, unrelated)
        first, count, slot, codes, scale = view.hrm.passages.arrays()
        rows = np.flatnonzero(view.hrm.postings.traits.view()[: view.size] & CHANGE)
        usable = view.admitted & kinds.told(view)
        self._rows = rows[usable[rows] & (count[rows] > 0)][-_CHANGES:]
        slots = slot[first[self._rows]]
        self._vectors = codes[slots] * scale[slots, None]

    def of(self, row: int) -> int | None:
        """The closest later fact from the same speaker that seems to take it back."""
        view, table = self._view, self._view.hrm.rows
        for vector in view.hrm.passages.vectors(row, most=1):
            cosines = self._vectors @ dequantise(vector)
            close = np.flatnonzero(cosines >= self._least)
            for other in self._rows[close[np.argsort(-cosines[close])[:_COMPARED]]].tolist():
                same_speaker = table.source.values[other] == table.source.values[row]
                later = kinds.told_at(view.hrm, other) > kinds.told_at(view.hrm, row)
                if same_speaker and later and takes_back(self._said(other), self._said(row)):
                    origins = table.origin.values[row], table.origin.values[other]
                    return None if view.succession.is_settled(*origins, view.seq) else int(other)
        return None

    def _said(self, row: int) -> str:
        hrm = self._view.hrm
        return hrm.rows.content(row)[slice(*kinds.kinds_at(hrm, row).span)]
