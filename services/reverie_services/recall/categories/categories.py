"""An entity's category, and the evidence for it.

A category is admitted on the word of sources that are trusted enough. Failing that, someone who has
spoken is an interlocutor. Failing that, an entity that behaves like admitted examples is one too.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property, partial
from itertools import islice

import numpy as np

from reverie.protocol import events
from reverie.protocol.ids import code_of
from reverie.protocol.simulation import UNKNOWN, Category, Evidence
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.rows import name_code
from reverie_engine.hrm.view import View
from reverie_engine.reading.views import viewpoint
from reverie_engine.text import terms
from reverie_services.recall.categories.entity_index import EntityIndex, read_row, subject_code
from reverie_services.recall.categories.statements import entity_key, names_in

INTERLOCUTOR = "interlocutor"
ADMISSION = 0.5
_EXAMPLES = 2  # admitted ones that an entity must resemble
_FEW_ENTITIES = 160
_LOOKED_AT_ONCE = 1024  # of a term's rows
_MENTIONS, _FEATURES = 40, 24  # the newest rows read for each term, and the most terms


class Categories:
    """Categories as one view's facts give them."""

    def __init__(self, view: View) -> None:
        self._view, self._rows = view, view.hrm.rows
        self._index = view.hrm.cache(EntityIndex)
        self._index.catch_up(self._rows)
        view.hrm.settle()
        imagined = self._rows.source.view()[: view.size] == name_code(events.SELF_IMAGINATION)
        self.episodes: Array = view.filtered(view.facts) & ~imagined
        self.reading = cache(partial(read_row, self._rows))
        self._admitted, self._features = cache(self._admit), cache(self._find_features)
        self.categorize = cache(self._categorize)

    def _categorize(self, entity: str) -> Category:
        key = entity_key(entity)
        category, evidence = self._admitted(key)
        if category is None and (spoke := self._spoke(key)):
            category, evidence = INTERLOCUTOR, [*evidence, spoke]
        if category is None and key == "user":  # as extracted facts call them
            category = INTERLOCUTOR
        if category is None:
            category, resemblances = self._induced(key)
            evidence = evidence + resemblances
        return Category(entity, category or UNKNOWN, evidence[-100:], viewpoint(self._view))

    def _admit(self, key: str) -> tuple[str | None, list[Evidence]]:
        """None if nothing is admitted, and `UNKNOWN` for a tie."""
        evidence: dict[tuple[str, str | None], Evidence] = {}
        for row, category in [*self._index.statements.get(key, ()), *self._introduced(key)]:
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

    def _introduced(self, key: str) -> Iterator[tuple[int, str]]:
        """As in "my cat Miso". The first and the latest rows that mention the name are read."""
        for term in terms.terms_of(key)[:1]:
            first, latest = self._mentions(term, newest=False), self._mentions(term)
            for row in dict.fromkeys([*first.tolist(), *latest.tolist()]):
                for name, category in self._index.introductions(self._rows, row):
                    if key in (entity_key(name), entity_key(name.split()[0])):
                        yield row, category

    def entity_of(self, row: int) -> str | None:
        """What the episode is about; or, if that has no category, a name in it that has one."""
        subject = self.reading(row).entity
        for name in filter(None, [subject, *names_in(self._rows.content(row))[:4]]):
            if self.categorize(name).category != UNKNOWN:
                return name
        return subject

    def _trust(self, source: str | None) -> float:
        journal, entries = self._view.hrm.journal, self._view.entries
        stated = source and journal.latest(events.TrustEvent, entries, source)
        return stated.trust if stated else events.DEFAULT_TRUST

    def _spoke(self, key: str) -> Evidence | None:
        sources = self._rows.source.view()[: self._view.size]
        codes = self._index.sources.get(key)
        spoken = self.episodes & np.isin(sources, codes) if codes else np.zeros(0, bool)
        if not spoken.any():
            return None
        record = self._rows.record(int(spoken.argmax()))
        return Evidence("spoke", INTERLOCUTOR, record.memory_id, record.source)

    def _induced(self, key: str) -> tuple[str | None, list[Evidence]]:
        if not self._index.statements or not (features := self._features(key)):
            return None, []
        others = {
            entity_key(entity): (entity, row)
            for feature in sorted(features)[:_FEATURES]
            for row in self._index.about_stated(self._rows, self._mentions(code_of(feature)))
            if (entity := self.reading(row).entity)
        }
        others = self._few_named | others  # their features may be in metadata alone
        evidence, totals = [], defaultdict[str, float](float)
        for other, (name, row) in sorted(others.items()):
            category = self._admitted(other)[0] if other != key else None
            shared = features & self._features(other) if category not in (None, UNKNOWN) else set()
            if category and shared and 2 * len(shared) >= len(features):
                totals[category] += 1
                memory_id = self._rows.record(row).memory_id
                likeness = Evidence("resembles", category, memory_id, example=name)
                likeness.features = sorted(shared)
                evidence.append(likeness)
        return _winner(totals, _EXAMPLES), evidence

    def _find_features(self, key: str) -> set[str]:
        """What is said of the entity, in the episodes that are about it."""
        named = [*islice(self._named(key), _MENTIONS)]
        rows = np.concatenate([np.array(named, int), *map(self._mentions, terms.terms_of(key)[:1])])
        rows = rows[self._index.subjects(self._rows, rows) == subject_code(key)]
        readings = map(self.reading, rows.tolist())
        about = (one.features for one in readings if entity_key(one.entity or "") == key)
        return set[str]().union(*about)

    def _named(self, key: str) -> Iterator[int]:
        """The episodes about the entity that may classify it, newest first."""
        rows = reversed(self._index.named.get(key, ()))
        return (row for row in rows if row < self._view.size and self.episodes[row])

    @cached_property
    def _few_named(self) -> dict[str, tuple[str, int]]:
        """Each entity that has such an episode, with its newest; none, if they are many."""
        newest = ((key, row) for key in self._index.named for row in islice(self._named(key), 1))
        found = {key: (key, row) for key, row in islice(newest, _FEW_ENTITIES + 1)}
        return found if len(found) <= _FEW_ENTITIES else {}

    def _mentions(self, term: int, *, newest: bool = True) -> Array:
        """The newest episodes that hold the term, or the oldest; in the order of their rows."""
        step, found = -1 if newest else 1, list[int]()
        for run in [*self._view.hrm.postings.runs_with(term)][::-step]:
            for start in range(0, len(run), _LOOKED_AT_ONCE):
                rows = run[::step][start : start + _LOOKED_AT_ONCE]
                rows = rows[rows < self._view.size]
                found += rows[self.episodes[rows]][:_MENTIONS].tolist()
                if len(found) >= _MENTIONS:
                    return np.array(found[:_MENTIONS][::step], np.int32)
        return np.array(found[::step], np.int32)


def _winner(totals: dict[str, float], least: float) -> str | None:
    ranked = sorted(((round(total, 9), name) for name, total in totals.items()), reverse=True)
    if not ranked or ranked[0][0] < least:
        return None
    return UNKNOWN if ranked[1:] and ranked[1][0] == ranked[0][0] else ranked[0][1]
