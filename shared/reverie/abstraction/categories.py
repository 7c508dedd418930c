"""An entity's category, and the evidence for it.

A category is admitted on the word of sources that are trusted enough. Failing that, someone who has
spoken is an interlocutor. Failing that, an entity that behaves like admitted examples is one too.
"""

from collections import defaultdict
from functools import cache, partial

import numpy as np

from reverie import events, terms
from reverie.abstraction.index import index_of, read_row, subject_code
from reverie.abstraction.reading import entity_key
from reverie.api.simulation import Category, Evidence
from reverie.hrm.columns import Array
from reverie.hrm.rows import name_code
from reverie.hrm.view import View
from reverie.ids import code_of

UNKNOWN, INTERLOCUTOR = "unknown", "interlocutor"
DEFAULT_TRUST = ADMISSION = 0.5
_EXAMPLES = 2  # admitted ones that an entity must resemble
_MENTIONS, _FEATURES = 40, 24  # the newest rows read for each term, and the most terms


class Abstraction:
    """Categories as one view's facts give them."""

    def __init__(self, view: View) -> None:
        self._view, self._rows = view, view.hrm.rows
        self._index = index_of(view.hrm)
        self._index.catch_up()
        view.hrm.settle()
        imagined = self._rows.source.view()[: view.size] == name_code(events.SELF_IMAGINATION)
        self.episodes: Array = view.filtered(view.facts) & ~imagined
        self.reading = cache(partial(read_row, self._rows))

    def categorize(self, entity: str) -> Category:
        key = entity_key(entity)
        category, evidence = self._admitted(key)
        if category is None and (spoke := self._spoke(key)):
            category, evidence = INTERLOCUTOR, [*evidence, spoke]
        if category is None:
            category, resemblances = self._induced(key)
            evidence += resemblances
        return Category(entity, category or UNKNOWN, evidence[-100:], self._view.viewpoint)

    def _admitted(self, key: str) -> tuple[str | None, list[Evidence]]:
        """None if nothing is admitted, and `UNKNOWN` for a tie."""
        evidence: dict[tuple[str, str | None], Evidence] = {}
        for row, category in self._index.statements.get(key, ()):
            if row < self._view.size and self.episodes[row]:
                record = self._rows.record(row)
                evidence[category, record.source] = Evidence(
                    "stated", category, record.memory_id, record.source
                )
        totals: dict[str, float] = defaultdict(float)
        for (category, source), own in evidence.items():
            own.trust = self._trust(source)
            totals[category] += own.trust
        return _winner(totals, ADMISSION), list(evidence.values())

    def _trust(self, source: str | None) -> float:
        stated = source and self._view.hrm.journal.latest(events.Trust, self._view.entries, source)
        return stated.trust if stated else DEFAULT_TRUST

    def _spoke(self, key: str) -> Evidence | None:
        sources = self._rows.source.view()[: self._view.size]
        for code in self._index.sources.get(key, ()):
            if (spoken := self.episodes & (sources == code)).any():
                record = self._rows.record(int(spoken.argmax()))
                return Evidence("spoke", INTERLOCUTOR, record.memory_id, record.source)
        return None

    def _induced(self, key: str) -> tuple[str | None, list[Evidence]]:
        if not self._index.statements or not (features := self._features(key)):
            return None, []
        others = {
            entity_key(entity): (entity, row)
            for feature in sorted(features)[:_FEATURES]
            for row in self._index.about_stated(self._mentions(code_of(feature)))
            if (entity := self.reading(row).entity)
        }
        if len(self._index.named) <= 4 * _MENTIONS:  # their features may be in metadata alone
            others = {k: (k, own[-1]) for k, own in self._index.named.items()} | others
        evidence, totals = [], defaultdict[str, float](float)
        for other, (name, row) in others.items():
            category = self._admitted(other)[0] if other != key else None
            shared = features & self._features(other) if category not in (None, UNKNOWN) else set()
            if category and shared and 2 * len(shared) >= len(features):
                totals[category] += 1
                memory_id = self._rows.record(row).memory_id
                evidence.append(
                    Evidence(
                        "resembles", category, memory_id, example=name, features=sorted(shared)
                    )
                )
        return _winner(totals, _EXAMPLES), evidence

    def _features(self, key: str) -> set[str]:
        """What is said of the entity, in the episodes that are about it."""
        named = [
            row for row in self._index.named.get(key, [])[-_MENTIONS:] if row < self._view.size
        ]
        rows = np.concatenate([np.array(named, int), *map(self._mentions, terms.terms_of(key)[:1])])
        rows = rows[self.episodes[rows] & (self._index.subjects(rows) == subject_code(key))]
        readings = map(self.reading, rows.tolist())
        about = (one.features for one in readings if entity_key(one.entity or "") == key)
        return set[str]().union(*about)

    def _mentions(self, term: int) -> Array:
        """The newest episodes that hold the term."""
        found = np.empty(0, np.int32)
        for rows in self._view.hrm.postings.runs_with(term):
            rows = rows[rows < self._view.size]
            if len(found := np.append(rows[self.episodes[rows]], found)) >= _MENTIONS:
                break
        return found[-_MENTIONS:]


def _winner(totals: dict[str, float], least: float) -> str | None:
    ranked = sorted(((round(total, 9), name) for name, total in totals.items()), reverse=True)
    if not ranked or ranked[0][0] < least:
        return None
    return UNKNOWN if ranked[1:] and ranked[1][0] == ranked[0][0] else ranked[0][1]
