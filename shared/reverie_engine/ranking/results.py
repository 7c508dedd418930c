"""From a scored shortlist to the results: repeats take one place, and successors go first.

Results keep the order of their scores, except that a row brings the one that replaces it to just
above itself. Both then have the higher score, so scores never rise down the list.
"""

from itertools import islice

import numpy as np
from msgspec import Struct

from reverie.protocol.vectors import Space, Vector
from reverie_engine.embedding.vectors import QueryVector
from reverie_engine.hrm.rows import Entry, Record
from reverie_engine.hrm.tables import Hrm
from reverie_engine.hrm.view import View
from reverie_engine.ranking import latest, repeats
from reverie_engine.ranking.placing import placed
from reverie_engine.ranking.scan import SMALL_STORE
from reverie_engine.ranking.search import Query, Ranking, Search


class Result(Struct):
    index: int  # into the ranking
    score: float
    repeats: int
    outdated_by: int | None = None  # an index too, of a result that comes before this one
    extracted: list[int] = []  # and those of the facts that it takes the place of


class Results:
    def __init__(self, search: Search, ranking: Ranking) -> None:
        self._search, self._ranking = search, ranking
        table, rows = search.view.hrm.rows, ranking.rows
        # What is still to come counts from when it was told.
        self._told = np.minimum(table.occurred_at.view()[rows], table.ts.view()[rows])
        self._repeats: dict[int, int] = {}
        self._stand_ins: dict[int, int] = {}
        self._scores, self._extracted = ranking.scores, dict[int, list[int]]()
        self.order = self._without_repeats(self._without_extracts())

    def contest(self) -> tuple[list[int], latest.Contest | None]:
        """The indexes of the best facts, and their contest if they are more than one."""
        ranking, synthetic = self._ranking, self._search.view.synthetic[self._ranking.rows].tolist()
        best = [index for index in self.order if not synthetic[index]][: latest.ROWS]
        columns = ranking.rows, self._told, ranking.evidence, ranking.signals["meaning"]
        if len(best) < 2:
            return best, None
        return best, latest.Contest(self._search.scan, *(column.take(best) for column in columns))

    def guesses(self) -> dict[int, int]:
        """For the index of each row that seems outdated, that of the row that outdates it."""
        best, contest = self.contest()
        return {best[old]: best[new] for old, new in contest.guesses().items()} if contest else {}

    def first(self, count: int, earlier_guesses: dict[int, int] | None = None) -> list[Result]:
        """Guesses from before a rerank still hold, since a cross-encoder knows nothing of time."""
        stated, shown = self._stated_successors(), set(self.order)
        pairs = self.guesses() | {
            old: new for old, new in (earlier_guesses or {}).items() if new in shown
        }
        guessed = {
            old: new for old, new in pairs.items() if old not in stated and new not in stated
        }
        below: dict[int, list[int]] = {}  # for each stated successor, the rows to put under it
        for index in self.order[:count]:
            while index in stated and index not in below.setdefault(stated[index], []):
                below[stated[index]].append(index)
                index = stated[index]

        results = []
        for index, lifter in islice(
            placed(self.order, guessed | stated, below, count).items(), count
        ):
            result = Result(index, float(self._scores[lifter]), self._repeats.get(index, 1))
            result.outdated_by, result.extracted = (
                guessed.get(index),
                self._extracted.get(index, []),
            )
            results.append(result)
        return results

    def _without_extracts(self) -> list[int]:
        """The order, in which a turn has the best score of the facts distilled from it."""
        search, ranking = self._search, self._ranking
        if not search.turn_of:
            return search.ordered(ranking)
        index_of = {row: index for index, row in enumerate(ranking.rows.tolist())}
        self._scores = ranking.scores.copy()
        for fact, turn in search.turn_of.items():
            own, shown = index_of[fact], index_of[turn]
            self._scores[shown] = max(self._scores[shown], self._scores[own])
            self._extracted.setdefault(shown, []).append(own)
        hidden = {index_of[fact] for fact in search.turn_of}
        return [index for index in search.ordered(ranking, self._scores) if index not in hidden]

    def _without_repeats(self, order: list[int]) -> list[int]:
        """The best of each set stands for all, and is as recent as the latest of them."""
        rows, place_of = self._ranking.rows, {index: place for place, index in enumerate(order)}
        for group in repeats.groups(self._search.view, rows):
            best = min(group, key=lambda index: place_of.get(index, len(rows)))
            self._told[best] = self._told[group].max()
            self._stand_ins |= dict.fromkeys(group, best)
            known = self._search.repeats.get(int(rows[best]), frozenset())
            self._repeats[best] = len(known | set(rows[group].tolist()))
        return [index for index in order if self._stand_ins.get(index, index) == index]

    def _stated_successors(self) -> dict[int, int]:
        view = self._search.view
        if not view.has_successors:
            return {}
        rows = self._ranking.rows.tolist()
        index_of = {row: self._stand_ins.get(index, index) for index, row in enumerate(rows)}
        pairs = ((index, view.successor(rows[index])) for index in self.order)
        return {index: index_of[row] for index, row in pairs if row in index_of}


def warm_up(space: Space) -> None:
    """Compiles every kernel, which would otherwise delay the first recalls by seconds."""
    hrm, vector = Hrm("warm", space), Vector(bytes([1]) * space.dimensions, 0.05)
    for name in ("warm", "warmer"):
        record = Record(name, conversation="warm")
        hrm.add(Entry(name, 0, 0, 0, record, content=name, vectors=[vector]))
    search = Search(View(hrm, 0), Query("warm-1 today"))
    search.scan.size = SMALL_STORE + 1
    Results(search, search.rank(QueryVector(np.ones(space.dimensions, np.float32)))).first(1)
