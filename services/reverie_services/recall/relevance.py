"""Where relevance ends among a query's results, and which part of a long one matches.

A cosine is read on a scale from what the model calls unrelated up to 1.
"""

import asyncio
import re
from itertools import islice

import numpy as np

from reverie.protocol.errors import Busy, Unavailable
from reverie.protocol.reads import Hit, Recalled
from reverie.protocol.searching import Searched, Span
from reverie_engine.embedding.embedder import Embedder
from reverie_engine.embedding.vectors import QueryVector, unit
from reverie_engine.hrm.view import View
from reverie_engine.ranking import preferences
from reverie_engine.ranking.kinds import kinds_at
from reverie_engine.ranking.reranking import Reranking, best_passage
from reverie_engine.ranking.results import Result
from reverie_engine.ranking.scan import Scan
from reverie_engine.ranking.search import Ranking
from reverie_engine.reading.recall import PreparedRecall
from reverie_engine.reading.views import memory_in
from reverie_engine.text import terms
from reverie_services.recall.calibration import Calibration
from reverie_services.recall.live import Live

_RELATED = 0.27  # on that scale
# A pack is empty unless some memory comes this close. What people ask about themselves or for
# themselves often bears on a memory that is little like it.
_GATE, _PERSONAL_GATE = 0.29, 0.16
_PERSONAL = re.compile(r"\b(?:I|[Mm]y|[Ww]e|[Oo]ur|(?:about|for) (?:me|us))\b")
_SENTENCES = 8  # of a passage
_SENTENCES_SOUGHT = 2  # in so many of the best hits, since each costs a few embeddings
_COVERED = 0.6  # of the query's keywords, by weight: enough, whatever the model says
# So many results are kept if their evidence is so close to the best one's.
_NEAR_RESULTS, _NEAR_EVIDENCE = 12, 7.0


def relevant(
    scan: Scan, ranking: Ranking, results: list[Result], unrelated: float, *, trusted: bool
) -> list[Result]:
    """None at all, unless one is related to the query or the caller's own floor is `trusted`."""
    indexes = [result.index for result in results]
    rows, similarity = ranking.rows[indexes], ranking.similarity[indexes]
    for place, result in enumerate(results):
        if result.extracted:
            similarity[place] = np.fmax.reduce(
                ranking.similarity[[result.index, *result.extracted]]
            )
    closeness = (similarity - unrelated) / max(1 - unrelated, 1e-3)
    # A row with no vector is here by its keywords.
    by_words = (scan.bm25[rows] >= _COVERED * scan.rarity.sum()) | np.isnan(similarity)
    by_words = (by_words & (scan.bm25[rows] > 0)) | scan.has_exact_term(rows)
    gate = _PERSONAL_GATE if _PERSONAL.search(scan.query) else _GATE
    if not results or not (trusted or (by_words | (closeness >= gate)).any()):
        return []
    matches = by_words | (closeness >= _RELATED)
    evidence = ranking.evidence[indexes]
    matches[:_NEAR_RESULTS] |= evidence[:_NEAR_RESULTS] >= evidence.max() - _NEAR_EVIDENCE
    # A successor has the score of the row that brought it, and stands or falls with that.
    scores = {result.score for result, kept in zip(results, matches, strict=True) if kept}
    return [result for result in results if result.score in scores]


async def best_sentence(
    embedder: Embedder, query: QueryVector, text: str, passage: tuple[int, int]
) -> tuple[int, int]:
    """The closest one within the passage, for a budget that has no room for all of it."""
    offset = passage[0]
    found = islice(terms.sentences(text[offset : passage[1]]), _SENTENCES)
    spans = [(offset + start, offset + end) for start, end in found] or [passage]
    vectors = await asyncio.gather(*(embedder.query(text[start:end]) for start, end in spans))
    return spans[int(np.argmax([unit(one.pooled) @ query.pooled for one in vectors]))]


class Finisher:
    """Ends a prepared search: with its best results, or for a pack with the relevant ones."""

    def __init__(self, live: Live, calibration: Calibration) -> None:
        self._live, self._calibration = live, calibration

    async def get_ready(self, *, for_pack: bool) -> None:
        """Call it before the search is prepared, since an erasure may come while it waits."""
        if for_pack:
            await self._calibration.learn()

    async def finish(
        self, prepared: PreparedRecall, vector: QueryVector | None, *, for_pack: bool
    ) -> Searched:
        room = self._live.bus.max_payload * (15 if for_pack else 16) // 16
        ranking, results = prepared.results(vector)
        if prepared.reranker and results:
            results = await self._reranked(prepared, ranking) or results
        if not for_pack:
            found = prepared.reply(ranking, results, room)
            return Searched(found, [None] * len(found))
        if vector is not None and not self._calibration.is_known:
            prepared.falls_short("the model failed, so unrelated memories may be among these")
        scan, trusted = prepared.search.scan, prepared.search.query.min_similarity is not None
        results = relevant(scan, ranking, results, self._calibration.unrelated, trusted=trusted)
        found = prepared.reply(ranking, results, room)
        passages = [
            best_passage(scan, int(ranking.rows[one.index])) for one in results[: len(found)]
        ]
        standing = _standing(prepared, found, self._calibration.unrelated)
        try:
            for place, passage in enumerate(passages[:_SENTENCES_SOUGHT]):
                if passage and vector is not None:
                    text = found[place].content
                    passages[place] = await best_sentence(
                        self._live.embedder, vector, text, passage
                    )
        except Unavailable as error:
            found.degraded.append(f"a long memory may be cut in the wrong place ({error})")
        return Searched(found, passages, standing)

    async def _reranked(self, prepared: PreparedRecall, ranking: Ranking) -> list[Result] | None:
        search, work = prepared.search, Reranking(prepared.search, ranking)
        last_erasure, scores = search.view.hrm.progress.last_erasure, None
        try:
            scores = await self._live.embedder.judged(
                prepared.reranker, search.query.text, work.texts
            )
        except Unavailable as error:
            prepared.falls_short(f"the results are not reranked: {error}")
        if search.view.hrm.progress.last_erasure != last_erasure:  # which no view outlasts
            raise Busy("a memory was erased meanwhile; ask again")
        return None if scores is None else work.results(scores)


def _standing(
    prepared: PreparedRecall, found: Recalled, unrelated: float
) -> list[tuple[Hit, Span]]:
    search, standing = prepared.search, dict[int, tuple[Hit, Span]]()
    if not preferences.is_task(search.query.text):
        return []
    view, outdated = search.view, {hit.memory_id for hit in found if hit.outdated_by}

    retractions = preferences.Retractions(view, unrelated)
    for row, merit, similarity in preferences.bearing(search, unrelated):
        later = retractions.of(row)
        if later is None and view.hrm.rows.record(row).memory_id in outdated:
            continue
        if later is not None:
            standing.setdefault(later, _standing_hit(view, later, merit, None))
        hit, _ = standing.setdefault(row, _standing_hit(view, row, merit, similarity))
        hit.outdated_by = None if later is None else standing[later][0].memory_id
    return list(standing.values())


def _standing_hit(view: View, row: int, merit: float, similarity: float | None) -> tuple[Hit, Span]:
    hit = memory_in(view, row, Hit, score=merit, similarity=similarity)
    span = kinds_at(view.hrm, row).span
    hit.content, hit.metadata = hit.content[: span[1] + 1], {}  # so that the reply is small
    return hit, span
