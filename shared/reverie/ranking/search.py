"""One recall: a masked scan for candidates, then a rerank of those."""

import numpy as np

from reverie import spacetime
from reverie.api import paging, replies, requests
from reverie.embedding.vectors import DEFAULT_SPACE, Vector
from reverie.hrm.medium import Hrm
from reverie.hrm.passages import pack_bits
from reverie.hrm.reads import memory_at
from reverie.hrm.rows import NO_ROW, Entry, Record
from reverie.hrm.view import View
from reverie.ranking import kernels
from reverie.terms import packed_terms


class Search:
    """Construction does all that needs no query vector, so it can overlap with embedding."""

    def __init__(self, view: View, request: requests.Recall) -> None:
        self.view, self.request = view, request
        view.hrm.settle()
        index = view.hrm.postings
        terms = np.unique(np.frombuffer(packed_terms(request.query), np.int64))
        spans = kernels.term_spans(
            terms, index.segment_end.view(), index.term.view(), index.term_end.view()
        )
        self.keyword, weights = kernels.bm25(
            spans, index.row.view(), index.count.view(), index.length.view(), view.facts
        )
        self.ceiling = max(weights.sum(), 1e-9) * (kernels.BM25_SATURATION + 1)
        self.by_keyword = kernels.top_scored(self.keyword, view.recallable, 256, self.ceiling)

    def finish(self, query: Vector | None, max_bytes: int) -> replies.Recalled:
        view, request = self.view, self.request
        rows, passages = view.hrm.rows, view.hrm.passages
        pool = self.by_keyword
        similarity = np.full(len(pool), np.nan)
        if query:
            codes = np.frombuffer(query.int8, np.int8)
            levels = np.minimum(3, np.abs(codes) * (query.scale * len(codes) ** 0.5 * 1.6) + 0.5)
            levels = levels.astype(np.uint8)
            planes = pack_bits(np.stack([codes > 0, levels & 1 > 0, levels & 2 > 0]))
            near = kernels.nearest_by_signs(
                passages.sign_matrix(), passages.row.view(), view.recallable, planes, 2000
            )
            pool = np.union1d(pool, near)
            similarity = query.scale * kernels.best_cosines(
                pool,
                passages.first.view(),
                passages.count.view(),
                passages.slot.view(),
                passages.code_matrix(),
                passages.scale.view(),
                codes,
            )
        if request.min_similarity is not None:
            close = similarity >= request.min_similarity
            pool, similarity = pool[close], similarity[close]
        keyword = self.keyword[pool] / self.ceiling
        relevance = (
            np.clip(np.where(np.isnan(similarity), keyword, similarity), 0, 1) + keyword
        ) / 2
        occurred_at, arousal = rows.occurred_at.view()[pool], rows.arousal.view()[pool]
        mass = spacetime.mass(rows.importance.view()[pool], arousal)
        recency = spacetime.recency(view.clock - occurred_at, mass, arousal, request.recency)
        score = relevance * (1 + 0.1 * mass / (1 + mass)) * (1 + 0.03 * recency)
        score += request.harmonic * spacetime.psi(view.clock, occurred_at)
        order = np.lexsort((-occurred_at, -score))[: request.k]
        hits = [
            memory_at(
                rows,
                int(pool[i]),
                replies.Hit,
                score=float(score[i]),
                similarity=None if np.isnan(similarity[i]) else float(similarity[i]),
            )
            for i in order
        ]
        page = paging.fitting(hits, max_bytes)
        return replies.Recalled(
            page, view.pending(view.recallable), view.viewpoint, len(page) < len(hits)
        )


def warm_up() -> None:
    """Compiles the kernels, which would otherwise delay the first recall by seconds."""
    hrm, vector = Hrm("warm", DEFAULT_SPACE), Vector(bytes([1]) * DEFAULT_SPACE.dimensions, 0.05)
    record = Record("warm", conversation="warm")
    hrm.add(Entry("warm", 0, 0, 0, record, content="warm"), NO_ROW, [vector])
    request = requests.Recall("warm")
    Search(View(hrm, request, 0), request).finish(vector, 1 << 20)
