"""The next facts for sleep to go through, and what each of them may outdate."""

import asyncio

import numpy as np

from reverie.protocol import events, times
from reverie.protocol.consolidation import Review, ReviewReply
from reverie.protocol.views import Memory
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.rows import NO_ROW, RESTORED, SYNTHETIC
from reverie_engine.hrm.view import View
from reverie_engine.ranking import kinds, weights
from reverie_engine.ranking.rivals import Pair, Rivals
from reverie_engine.reading.suggestions import described, is_settled
from reverie_engine.reading.views import memory_in, viewpoint
from reverie_services.recall.live import Live

FACTS_A_CALL = 5
_MOST_SEEN = 1000  # in one request, those that say nothing included
_MOST_RELATED, _MOST_RULES, _MOST_STANDING = 60, 12, 12
_NEW_CHARACTERS, _RELATED_CHARACTERS = 1200, 300


class Reviews:
    def __init__(self, live: Live) -> None:
        self._live = live

    async def review(self, agent: str, request: Review) -> ReviewReply:
        hrm = await self._live.fresh(agent)
        await self._live.let_vectors_follow(hrm)
        while True:
            view, last_erasure = View(hrm, times.now()), hrm.progress.last_erasure
            rivals, news = Rivals(view), _news(view)
            waiting = news[_seqs(view, news) > hrm.progress.rested.get(request.job, 0)]
            pending = np.flatnonzero(hrm.announced.view()[waiting] == 0)
            ready = waiting[: pending[0]] if len(pending) else waiting
            pairs: dict[int, list[Pair]] = {}
            seen = 0
            for row in ready.tolist():
                if len(pairs) == request.limit or seen == _MOST_SEEN:
                    break
                seen += 1
                if rivals.eligible[row] and kinds.says_something(hrm, row):
                    pairs[row] = rivals.of(row)
                    await asyncio.sleep(0)
            if hrm.progress.last_erasure == last_erasure:  # which no view outlasts
                break
        through = int(_seqs(view, waiting)[seen]) - 1 if seen < len(waiting) else view.seq
        reply = ReviewReply(through, seen, len(waiting) - seen, viewpoint(view))
        if request.job == "suggest":
            _suggest(view, [pair for own in pairs.values() for pair in own], reply)
        else:
            _show(view, pairs, reply)
            reply.pays_through = _payment(view, news)
        return reply


def _seqs(view: View, rows: Array) -> Array:
    seqs: Array = view.hrm.rows.seq.view()[rows]
    return seqs


def _news(view: View) -> Array:
    """The facts that told the agent something, in log order."""
    rows = view.hrm.rows
    found = np.flatnonzero(view.facts & ~view.extracted & ~view.flagged(RESTORED | SYNTHETIC))
    text, previous = rows.text.view(), rows.previous.view()[found]
    news: Array = found[(previous == NO_ROW) | (text[previous] != text[found])]
    return news


def _payment(view: View, news: Array) -> int | None:
    """A call to a model takes five facts that no call has taken. The first may take fewer."""
    paid = view.hrm.progress.rested.get("pay", 0)
    seqs = _seqs(view, news)
    unpaid = seqs[seqs > paid][:FACTS_A_CALL]
    return int(unpaid[-1]) if len(unpaid) >= (FACTS_A_CALL if paid else 1) else None


def _is_open(view: View, pair: Pair) -> bool:
    return not is_settled(view, pair.old, pair.new) and view.successor(pair.old) is None


def _suggest(view: View, pairs: list[Pair], reply: ReviewReply) -> None:
    for pair in pairs:
        confidence = pair.confidence()
        if confidence >= weights.SUGGESTED and _is_open(view, pair):
            reply.suggestions.append(described(view, pair.old, pair.new, confidence))


def _show(view: View, pairs: dict[int, list[Pair]], reply: ReviewReply) -> None:
    """Each new fact's likeliest rivals first; then what it may be one more instance of."""
    if not pairs:
        return
    hrm = view.hrm
    ranked = [
        (pair.features["rank"] - 4 * pair.confidence(), pair.old + pair.new - row)
        for row, own in pairs.items()
        for pair in own
    ]
    related = dict.fromkeys(row for _, row in sorted(ranked) if row not in pairs)
    others = [*list(related)[:_MOST_RELATED], *_standing(view, min(pairs)), *_rules(view)]
    shown = sorted({*pairs, *others})

    def clipped(row: int, size: int) -> Memory:
        memory = memory_in(view, row, Memory)
        memory.content, memory.metadata = memory.content[:size], {}
        return memory

    reply.new = [clipped(row, _NEW_CHARACTERS) for row in pairs]
    reply.related = [clipped(row, _RELATED_CHARACTERS) for row in shown if row not in pairs]
    id_of = {hrm.rows.origin.values[row]: hrm.rows.record(row).memory_id for row in shown}
    claims = view.succession.claims
    reply.settled = [
        (name, id_of[claim.by])
        for first, name in id_of.items()
        for claim in claims.get(first, ())
        if claim.by in id_of
    ]


def _standing(view: View, before: int) -> list[int]:
    """Two tellings of one habit are often little alike, so likely habits are always shown."""
    recent = np.flatnonzero(kinds.told(view)[:before])[-200:].tolist()
    odds = {row: kinds.kinds_at(view.hrm, row).standing for row in recent}
    return sorted((row for row in odds if odds[row] > -1), key=lambda row: -odds[row])[
        :_MOST_STANDING
    ]


def _rules(view: View) -> list[int]:
    recent = np.flatnonzero(view.facts & view.extracted)[-500:].tolist()
    worded = [row for row in recent if view.hrm.rows.record(row).modality == events.RULE]
    return [row for row in worded if view.successor(row) is None][-_MOST_RULES:]
