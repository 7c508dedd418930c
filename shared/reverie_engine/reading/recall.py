"""The reply to `recall`: a search's best rows, and why they may be incomplete."""

import math
from typing import TYPE_CHECKING

from reverie.protocol import paging
from reverie.protocol.errors import InvalidInput, Unavailable
from reverie.protocol.reads import Hit, Recall, Recalled
from reverie.protocol.verbs import Verbs
from reverie_engine.embedding import cross_encoder
from reverie_engine.embedding.models import model_for
from reverie_engine.embedding.vectors import QueryVector
from reverie_engine.hrm.view import View
from reverie_engine.reading.context import Surroundings
from reverie_engine.reading.views import answers, memory_in, viewpoint

if TYPE_CHECKING:
    from reverie_engine.ranking.results import Result
    from reverie_engine.ranking.scan import Scan
    from reverie_engine.ranking.search import Ranking

CUT_SHORT = "the reply was cut short to fit one NATS message"
_NAMED = 3  # of the memories whose text the model refused


@answers(Verbs.recall)
def recall(view: View, request: Recall, max_bytes: int) -> Recalled:
    """The recall service takes the same steps, but embeds the query meanwhile."""
    if request.also:
        raise InvalidInput("a file holds one agent, so also needs the server")
    prepared, vector = PreparedRecall(view, request), None
    try:
        vector = model_for(view.hrm.space).embed_query(request.query)
    except Unavailable as error:
        prepared.lacks_vector(str(error))
    return prepared.finish(vector, max_bytes)


class PreparedRecall:
    """All of a recall that needs no query vector."""

    def __init__(self, view: View, request: Recall, scan: "Scan | None" = None) -> None:
        from reverie_engine.ranking.search import Query, Search  # which loads the compiler

        settings = request.k, request.recency, request.harmonic, request.min_similarity
        self.search, self._request = Search(view, Query(request.query, *settings), scan), request
        self.reranker = cross_encoder.configured_name() if request.rerank else ""
        self._degraded: list[str] = []
        self._surroundings = Surroundings(view, request.context)
        self._pending, refused = view.without_vectors(view.recallable)
        if self._pending:
            self._by_keyword_only(f"some memories are not embedded yet ({self._pending:,})")
        if len(refused):
            ids = [view.hrm.rows.record(row).memory_id for row in refused[:_NAMED].tolist()]
            listed = ", ".join(ids + ["…"] * (len(refused) > _NAMED))
            self._by_keyword_only(f"the model refused some memories' texts ({listed})")

    def lacks_vector(self, reason: str) -> None:
        self._by_keyword_only(f"memories cannot be compared with the query ({reason})")

    def falls_short(self, reason: str) -> None:
        self._degraded.append(reason)

    def _by_keyword_only(self, cause: str) -> None:
        floor = self._request.min_similarity is not None
        effect = "min_similarity leaves them out" if floor else "they match by keyword only"
        self._degraded.append(f"{cause}, so {effect}")

    def finish(self, vector: QueryVector | None, max_bytes: int) -> Recalled:
        from reverie_engine.ranking.reranking import Reranking

        ranking, results = self.results(vector)
        if self.reranker and results:
            work = Reranking(self.search, ranking)
            results = work.results(
                cross_encoder.scores(self.reranker, self._request.query, work.texts)
            )
        return self.reply(ranking, results, max_bytes)

    def results(self, vector: QueryVector | None) -> tuple["Ranking", list["Result"]]:
        from reverie_engine.ranking.results import Results

        ranking = self.search.rank(vector)
        return ranking, Results(self.search, ranking).first(self._request.k)

    def reply(self, ranking: "Ranking", results: list["Result"], max_bytes: int) -> Recalled:
        page = paging.fitting((self._hit(ranking, result) for result in results), max_bytes)
        truncated = len(page) < len(results)
        degraded = self._degraded + [CUT_SHORT] * truncated
        return Recalled(page, self._pending, viewpoint(self.search.view), truncated, degraded)

    def _hit(self, ranking: "Ranking", result: "Result") -> Hit:
        view, index = self.search.view, result.index
        similarity = float(ranking.similarity[index])
        hit = memory_in(
            view,
            int(ranking.rows[index]),
            Hit,
            score=result.score,
            similarity=None if math.isnan(similarity) else similarity,
            repeats=result.repeats,
        )
        if result.outdated_by is not None:
            hit.outdated_by = view.hrm.rows.record(ranking.rows[result.outdated_by]).memory_id
        hit.extracted = [view.hrm.rows.content(ranking.rows[own]) for own in result.extracted]
        self._surroundings.add_to(hit, int(ranking.rows[index]))
        if self._request.explain:
            lift = result.score - float(ranking.scores[index])
            hit.explain = ranking.explain(index) | ({"succession": lift} if lift else {})
        return hit
