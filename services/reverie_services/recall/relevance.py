"""Where relevance ends among a query's results, and which part of a long one matches.

Models differ in what they call unrelated: 0.05 for one, and 0.75 for another. So a cosine is read
on a scale from that of sentences that have nothing in common up to 1.
"""

import asyncio
import re
from itertools import combinations, islice

import numpy as np

from reverie_engine.embedding import chunks
from reverie_engine.embedding.embedder import Embedder
from reverie_engine.embedding.vectors import QueryVector, dequantise, unit
from reverie_engine.ranking.results import Result
from reverie_engine.ranking.scan import Scan
from reverie_engine.ranking.search import Ranking
from reverie_engine.text import terms

_RELATED = 0.27  # on that scale
# A pack is empty unless some memory comes this close. What people ask about themselves or for
# themselves often bears on a memory that is little like it.
_GATE, _PERSONAL_GATE = 0.29, 0.16
_PERSONAL = re.compile(r"\b(?:I|[Mm]y|[Ww]e|[Oo]ur|(?:about|for) (?:me|us))\b")
_SENTENCES = 8  # of a passage
_COVERED = 0.6  # of the query's keywords, by weight: enough, whatever the model says
# So many results are kept if their evidence is so close to the best one's.
_NEAR_RESULTS, _NEAR_EVIDENCE = 12, 7.0
_UNRELATED = (
    "How long does a ferry take?",
    "The invoice was paid on Tuesday.",
    "She planted tulips along the fence.",
    "Which key opens the settings?",
    "Copper conducts heat well.",
    "My uncle sings in a choir.",
)


async def unrelated_cosine(embedder: Embedder) -> float:
    vectors = [unit(one.pooled) for one in await asyncio.gather(*map(embedder.query, _UNRELATED))]
    return float(np.mean([one @ other for one, other in combinations(vectors, 2)]))


def relevant(
    scan: Scan, ranking: Ranking, results: list[Result], unrelated: float, *, trusted: bool
) -> list[Result]:
    """None at all, unless one is related to the query or the caller's own floor is `trusted`."""
    indexes = [result.index for result in results]
    rows, similarity = ranking.rows[indexes], ranking.similarity[indexes]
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


def best_passage(scan: Scan, row: int) -> tuple[int, int] | None:
    """Where the row's closest passage starts and ends, if it has more than one."""
    hrm = scan.view.hrm
    if scan.axes is None or hrm.passages.count.values[row] < 2:
        return None
    text, vectors = hrm.rows.content(row), hrm.passages.vectors(row)
    passages = chunks.split(text, hrm.space.dimensions)
    if len(passages) != len(vectors):  # the model refused some
        return None
    best = passages[int(np.argmax([dequantise(vector) @ scan.axes[2] for vector in vectors]))]
    start = text.find(best)
    return start, start + len(best)


async def best_sentence(
    embedder: Embedder, query: QueryVector, text: str, passage: tuple[int, int]
) -> tuple[int, int]:
    """The closest one within the passage, for a budget that has no room for all of it."""
    offset = passage[0]
    found = islice(terms.sentences(text[offset : passage[1]]), _SENTENCES)
    spans = [(offset + start, offset + end) for start, end in found] or [passage]
    vectors = await asyncio.gather(*(embedder.query(text[start:end]) for start, end in spans))
    return spans[int(np.argmax([unit(one.pooled) @ query.pooled for one in vectors]))]
