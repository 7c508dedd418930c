"""Adding a cross-encoder's verdicts on the best rows to their evidence."""

import numpy as np

from reverie_engine.embedding import chunks
from reverie_engine.embedding.vectors import dequantise
from reverie_engine.ranking import weights
from reverie_engine.ranking.results import Result, Results
from reverie_engine.ranking.scan import Scan
from reverie_engine.ranking.search import Ranking, Search

READ = 30


class Reranking:
    """`texts` are for the model, and `results` takes its scores."""

    def __init__(self, search: Search, ranking: Ranking) -> None:
        self._search, self._ranking = search, ranking
        plain, synthetic = Results(search, ranking), search.view.synthetic[ranking.rows]
        self._guesses = plain.guesses()
        # No dream takes a fact's place among them.
        facts = [index for index in plain.order if not synthetic[index]]
        self._read = sorted({*plain.order[:READ], *facts[:READ]})
        self.texts = [self._text_of(row) for row in ranking.rows[self._read].tolist()]

    def results(self, scores: list[float]) -> list[Result]:
        verdicts = np.full(len(self._ranking.rows), weights.LEAST_VERDICT)
        verdicts[self._read] = np.clip(scores, weights.LEAST_VERDICT, -weights.LEAST_VERDICT)
        self._ranking.score(weights.RERANK * verdicts)
        return Results(self._search, self._ranking).first(self._search.query.k, self._guesses)

    def _text_of(self, row: int) -> str:
        text, passage = (
            self._search.view.hrm.rows.content(row),
            best_passage(self._search.scan, row),
        )
        return text[slice(*passage)] if passage else text[: chunks.WHOLE_BYTES]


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
