"""The evidence that a row answers a query. Relevance is a weighted sum of these.

A note, which has no conversation, borrows nothing from other rows.
"""

import re

import numpy as np

from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.rows import ASKS, BY_ASSISTANT
from reverie_engine.ranking import kernels, turns, wording
from reverie_engine.ranking.kernels import compiled
from reverie_engine.ranking.scan import Scan, distinct
from reverie_engine.ranking.turns import REACH
from reverie_engine.ranking.weights import WEIGHTS
from reverie_engine.text.terms import FIRST_PERSON, HAS_QUESTION, SUBSTANCE, TELLS_TIME

# Signals are an array of these records, one for each row. A signal that does not apply is 0.
SIGNALS = np.dtype([(name, np.float32) for name in WEIGHTS])

# Shares of 0 to 1 are scaled by this, to about the range of the meaning score.
_FULL = 4.0
_WEIGHTS = np.array([*WEIGHTS.values()])
_ASKS_WHEN = re.compile(r"\b(when|how long|(what|which) (year|month|day|date|time))\b", re.I)
_ASKS_ASSISTANT = re.compile(
    r"\b(assistant|did you|have you|you(?:'ve| had)? (said|told|gave|wrote|made|\w{3,}ed))\b", re.I
)


class Signals:
    """One query's signals. Construction needs no query vector."""

    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        self._to_share = _FULL / scan.full_bm25
        self._asks = bool(_ASKS_ASSISTANT.search(scan.query)), bool(_ASKS_WHEN.search(scan.query))
        self._names = scan.terms.astype(np.uint32)
        self._phrase = scan.terms[scan.phrase].astype(np.uint16), scan.shares[scan.phrase]

    def own(self, rows: Array, meaning: Array) -> Array:
        """What each row shows by itself: cheap enough for every candidate."""
        scan, found = self._scan, np.zeros(len(rows), SIGNALS)
        keywords = _keywords(rows, scan.bm25, self._to_share)
        meaning = np.zeros(len(rows)) if scan.axes is None else meaning
        table, index = scan.view.hrm.rows, scan.view.hrm.postings
        columns = table.flags, index.traits, table.conversation, index.speaker, index.surname
        values = tuple(column.view().take(rows) for column in columns)
        _own(found, meaning, keywords, values, self._names, *self._asks)
        if len(scan.periods):
            near = kernels.nearness(table.occurred_at.view()[rows], scan.periods)
            found["in_period"], found["near_period"] = near == 1, near
        if len(scan.identifiers):
            rarity, holders = scan.rarity[scan.identifiers], index.row.view()
            shares = rarity / max(scan.rarity.max() * len(rarity), 1e-9)
            spans = scan.spans[scan.identifiers]
            found["identifier"] = wording.holding(rows, spans, holders, shares)
        return found

    def in_context(self, rows: Array, pool: Array, pool_meaning: Array) -> tuple[Array, Array]:
        """Every signal for a shortlist, and its similarities. The pool is all the candidates."""
        scan, view = self._scan, self._scan.view
        table, index = view.hrm.rows, view.hrm.postings
        nearby = turns.around(view.hrm, rows, view.facts)
        meanings, similarities = (a.reshape(nearby.shape) for a in scan.closeness(nearby.ravel()))
        found = self.own(rows, meanings[:, REACH].copy())
        scores = _keywords(nearby.ravel(), scan.bm25, self._to_share).reshape(nearby.shape)
        columns = table.flags.view(), index.traits.view(), table.source.view()
        _from_turns(found, nearby, meanings, scores, *columns)

        words, ends = index.wording.view(), index.wording_end.view()
        found["phrase"] = _FULL * wording.phrases(rows, words, ends, *self._phrase)
        found["echo"] = _FULL * wording.echoes(nearby[:, REACH - 2 : REACH + 1].copy(), words, ends)

        conversation = table.conversation.view()
        own = conversation[rows]
        wanted = distinct(own)
        best = kernels.group_maxima(wanted, conversation, pool, pool_meaning, view.facts)
        covered = wording.conversation_matches(
            wanted, conversation, scan.spans, index.row.view(), scan.shares, view.facts
        )
        _from_conversations(found, np.searchsorted(wanted, own), best, covered)
        found["same_run"] = _outdone_in_run(rows, nearby, evidence(found), table.source.view())
        return found, similarities[:, REACH]


def evidence(found: Array) -> Array:
    return _weighted(found.view(np.float32).reshape(-1, len(_WEIGHTS)), _WEIGHTS)


@compiled
def _weighted(values: Array, weights: Array) -> Array:
    totals = np.zeros(len(values))
    for index in range(len(values)):
        for signal, weight in enumerate(weights):
            totals[index] += weight * values[index, signal]
    return totals


@compiled
def _keywords(rows: Array, bm25: Array, to_share: float) -> Array:
    """BM25 as a share of a full match; 0 where there is no row."""
    shares = np.empty(len(rows))
    for index, row in enumerate(rows):
        shares[index] = min(bm25[row] * to_share, _FULL) if row >= 0 else 0
    return shares


@compiled
def _own(
    found: Array,
    meanings: Array,
    keywords: Array,
    values: tuple[Array, ...],
    names: Array,
    asks_assistant: bool,
    asks_when: bool,
) -> None:
    flags, traits, conversation, speaker, surname = values
    for index, its in enumerate(found):
        its.keywords = keywords[index]
        # A row that is still pending is as close as its keywords suggest.
        its.meaning = its.keywords if np.isnan(meanings[index]) else meanings[index]
        its.overlap = min(max(its.meaning, 0), _FULL) * its.keywords / _FULL
        its.tells_time = asks_when and traits[index] & TELLS_TIME != 0
        for name in names:
            if name == speaker[index] or name == surname[index]:
                its.named_source = 1
        if conversation[index]:
            its.first_person = traits[index] & FIRST_PERSON != 0
            its.filler = traits[index] & SUBSTANCE == 0
            its.question = flags[index] & ASKS != 0
            its.assistant = not asks_assistant and flags[index] & BY_ASSISTANT != 0
        else:
            its.note, its.note_meaning, its.note_keywords = 1, its.meaning, its.keywords


@compiled
def _from_turns(
    found: Array,
    nearby: Array,
    meanings: Array,
    keywords: Array,
    flags: Array,
    traits: Array,
    source: Array,
) -> None:
    """People send several messages in a row, and such a run is read as one turn."""
    for index, its in enumerate(found):
        rows, scores, close = nearby[index], keywords[index], meanings[index]
        for place in range(len(rows)):
            if place == REACH or np.isnan(close[place]):
                close[place] = 0
            its.nearby_meaning = max(its.nearby_meaning, close[place])
        start, end = _run_around(rows, REACH, source)
        its.run_keywords = scores[start:end].max() - scores[REACH]
        # Where no other speaker is in sight, each message is a turn.
        if (start == 0 or rows[start - 1] < 0) and (end == len(rows) or rows[end] < 0):
            start, end, its.run_keywords = REACH, REACH + 1, 0
        asked = start - 1
        if start and rows[start - 1] >= 0 and source[rows[start - 1]] != source[rows[REACH]]:
            asked = _run_around(rows, start - 1, source)[0]
        for place in range(max(asked, 0), start):
            if rows[place] >= 0 and traits[rows[place]] & HAS_QUESTION:
                its.answer_meaning = max(close[place] - its.meaning, its.answer_meaning)
                its.answer_keywords = max(scores[place] - its.keywords, its.answer_keywords)
        its.earlier_keywords = scores[asked - 1] if asked > 0 else 0
        reply = min(end, len(rows) - 1)
        its.reply_meaning = close[reply]
        # An assistant restates what it was asked, often more fully than the person did.
        if rows[reply] >= 0 and flags[rows[reply]] & BY_ASSISTANT:
            its.assistant_reply = close[reply]
        its.opening = asked > 0 and rows[asked - 1] < 0 <= rows[REACH + 2]


@compiled
def _run_around(rows: Array, place: int, source: Array) -> tuple[int, int]:
    """Where the messages from that place's speaker start and end."""
    start, end = place, place + 1
    if not source[rows[place]]:  # nobody knows who spoke
        return start, end
    while start > 0 and rows[start - 1] >= 0 and source[rows[start - 1]] == source[rows[place]]:
        start -= 1
    while end < len(rows) and rows[end] >= 0 and source[rows[end]] == source[rows[place]]:
        end += 1
    return start, end


@compiled
def _outdone_in_run(rows: Array, nearby: Array, evidence: Array, source: Array) -> Array:
    """Whether a better row is of the same run, in a talk with another speaker. `rows` is sorted."""
    outdone = np.zeros(len(rows), np.bool_)
    for index, around in enumerate(nearby):
        start, end = _run_around(around, REACH, source)
        if (start and around[start - 1] >= 0) or (end < len(around) and around[end] >= 0):
            for other in around[start:end]:
                place = min(np.searchsorted(rows, other), len(rows) - 1)
                outdone[index] |= rows[place] == other and evidence[place] > evidence[index]
    return outdone


@compiled
def _from_conversations(found: Array, places: Array, best: Array, covered: Array) -> None:
    """From each conversation's best meaning in the pool, and its cover of the keywords."""
    for index, its in enumerate(found):
        if not its.note:
            its.conversation_meaning = max(best[places[index]], its.meaning)
            its.conversation_keywords = _FULL * covered[places[index]]
