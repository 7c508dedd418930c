"""The evidence that a row answers a query. Relevance is a weighted sum of these.

A note, which has no conversation, borrows nothing from other rows.
"""

import re

import numpy as np

from reverie.hrm.columns import Array
from reverie.hrm.rows import ASKS, BY_ASSISTANT
from reverie.ranking import kernels, turns, wording
from reverie.ranking.scan import Scan, distinct
from reverie.ranking.turns import REACH
from reverie.terms import FIRST_PERSON, HAS_QUESTION, SUBSTANCE, TELLS_TIME

Signals = dict[str, Array]

# Shares of 0 to 1 are scaled by this, to about the range of the meaning score.
_FULL = 4.0
_ASKS_WHEN = re.compile(r"\b(when|how long|(what|which) (year|month|day|date|time))\b", re.I)
_ASKS_ASSISTANT = re.compile(
    r"\b(assistant|did you|have you|you(?:'ve| had)? (said|told|gave|wrote|made|\w{3,}ed))\b", re.I
)


def keyword_scores(scan: Scan, rows: Array) -> Array:
    """BM25 as a share of a full match."""
    return np.minimum(scan.bm25[rows] * (_FULL / scan.full_bm25), _FULL, dtype=np.float64)


def own(scan: Scan, rows: Array, meaning: Array) -> Signals:
    """What each row shows by itself: cheap enough for every candidate."""
    table, index = scan.view.hrm.rows, scan.view.hrm.postings
    keywords = keyword_scores(scan, rows)
    if scan.axes is None:
        meaning = np.zeros(len(rows))
    else:  # a row that is still pending is as close as its keywords suggest
        meaning = np.where(np.isnan(meaning), keywords, meaning)
    flags, traits = table.flags.view()[rows], index.traits.view()[rows]
    turn = table.conversation.view()[rows] != 0
    note = ~turn
    signals = {
        "meaning": meaning,
        "keywords": keywords,
        "named_source": kernels.named(rows, index.speaker.view(), index.surname.view(), scan.terms),
        "note": note,
        "note_meaning": note * meaning,
        "note_keywords": note * keywords,
        "first_person": turn & (traits & FIRST_PERSON != 0),
        "length": turn * np.log1p(index.length.view()[rows] / 100),
        "filler": turn & (traits & SUBSTANCE == 0),
        "question": turn & (flags & ASKS != 0),
    }
    if not _ASKS_ASSISTANT.search(scan.query):
        signals["assistant"] = turn & (flags & BY_ASSISTANT != 0)
    if _ASKS_WHEN.search(scan.query):
        signals["tells_time"] = traits & TELLS_TIME != 0
    if len(scan.periods):
        near = kernels.nearness(table.occurred_at.view()[rows], scan.periods)
        signals |= {"in_period": near == 1, "near_period": near}
    if len(scan.identifiers):
        rarity = scan.rarity[scan.identifiers]
        shares = rarity / max(scan.rarity.max() * len(rarity), 1e-9)
        spans = scan.spans[scan.identifiers]
        signals["identifier"] = wording.holding(rows, spans, index.row.view(), shares)
    return signals


def in_context(scan: Scan, rows: Array, pool: Array, pool_meaning: Array) -> tuple[Signals, Array]:
    """Every signal for a shortlist, and its similarities. The pool is all the candidates."""
    view, index = scan.view, scan.view.hrm.postings
    nearby = turns.around(view.hrm, rows, view.facts)
    meanings, similarities = (a.reshape(nearby.shape) for a in scan.closeness(nearby.ravel()))
    signals = own(scan, rows, meanings[:, REACH])
    meaning, keywords = signals["meaning"], signals["keywords"]
    meanings = np.where(np.isnan(meanings), 0, meanings)
    meanings[:, REACH] = 0
    scores = keyword_scores(scan, nearby) * (nearby >= 0)
    before = nearby[:, REACH - 1]
    answers = (before >= 0) & (index.traits.view()[before] & HAS_QUESTION != 0)
    words, ends = index.wording.view(), index.wording_end.view()
    asked = scan.terms[scan.phrase].astype(np.uint16)
    coverage, phrase = _FULL * wording.matches(rows, words, ends, asked, scan.shares[scan.phrase])
    best, covered = _conversations(scan, rows, pool, pool_meaning)
    note = signals["note"]
    # An assistant restates what it was asked, often more fully than the person did.
    assisted = view.hrm.rows.flags.view()[nearby[:, REACH + 1]] & BY_ASSISTANT != 0
    signals |= {
        "coverage": coverage,
        "phrase": phrase,
        "answer_meaning": answers * np.maximum(meanings[:, REACH - 1] - meaning, 0),
        "answer_keywords": answers * np.maximum(scores[:, REACH - 1] - keywords, 0),
        "earlier_keywords": scores[:, REACH - 2],
        "reply_meaning": meanings[:, REACH + 1],
        "assistant_reply": meanings[:, REACH + 1] * assisted,
        "nearby_meaning": meanings.max(axis=1),
        "conversation_meaning": np.where(note, 0, np.maximum(best, meaning)),
        "conversation_keywords": _FULL * covered,
        "echo": _FULL * wording.echoes(nearby[:, REACH - 2 : REACH + 1].copy(), words, ends),
        "opening": ~note & (nearby[:, REACH - 2] < 0) & (nearby[:, REACH + 2] >= 0),
    }
    return signals, similarities[:, REACH]


def _conversations(
    scan: Scan, rows: Array, pool: Array, pool_meaning: Array
) -> tuple[Array, Array]:
    """For each row's conversation: its best meaning in the pool, and its cover of the keywords."""
    view = scan.view
    conversation = view.hrm.rows.conversation.view()
    wanted = distinct(conversation[rows])
    places = np.searchsorted(wanted, conversation[rows])
    best = kernels.group_maxima(wanted, conversation[pool], pool_meaning * view.facts[pool])
    covered = wording.conversation_matches(
        wanted, conversation, scan.spans, view.hrm.postings.row.view(), scan.shares, view.facts
    )
    return best[places], covered[places]
