"""What an episode is about, and what kind of thing that is. No I/O, and no language model.

A category is admitted on the word of sources that are trusted enough. Failing that, someone who has
spoken is an interlocutor. Failing that, an entity that behaves like admitted examples is one too.
"""

import re
from collections import defaultdict
from typing import Any

import numpy as np
from msgspec import Struct

from reverie import events, terms
from reverie.api.simulation import Category, Evidence
from reverie.hrm.columns import Array
from reverie.hrm.medium import Hrm
from reverie.hrm.rows import MAY_CLASSIFY, Rows, name_code
from reverie.hrm.view import View
from reverie.ids import code_of

UNKNOWN, INTERLOCUTOR = "unknown", "interlocutor"
DEFAULT_TRUST = ADMISSION = 0.5
_EXAMPLES = 2  # admitted ones that an entity must resemble
_MENTIONS, _FEATURES = 40, 24  # the newest rows read for each term, and the most terms
_READ_CHARACTERS = 2000

_WORD = re.compile(r"[^\W\d_][\w-]*(?:['’]s)?")
_DETERMINER = r"(?:(?i:the|my|our|your|his|her|their|an?) )?"
_STATEMENT = re.compile(
    rf"(?:^|(?<=[.!?:] )|(?<=\n)){_DETERMINER}(?P<entity>[\w-]+(?: [\w-]+){{0,2}}) is an? "
    r"(?P<kind>[\w-]+(?: [\w-]+){0,5})(?P<rest>[^.!?\n]*+)(?!\?)"
)
_DEGREES = frozenset({"very", "more", "most", "too", "so"})
_NOT_KINDS = frozenset({"lot", "bit", "little", "few", "must", "shame", "pity", "way"})
_SPEAKER = re.compile(r"([^\W\d_][\w.-]*(?: [\w.-]+){0,2}): ")
_TIME_WORDS = frozenset({"yesterday", "today", "tonight", "tomorrow", "last", "next", "sometimes"})


class Reading(Struct):
    """What one row says."""

    entity: str | None
    statements: list[tuple[str, str]]  # each an entity's key and a category
    features: set[str]


def entity_key(name: str) -> str:
    return re.sub(r"^(the|an?) |['’]s$", "", " ".join(terms.fold_case(name).split()))


def read(content: str, source: str | None, metadata: dict[str, Any]) -> Reading:
    text = content[:_READ_CHARACTERS]
    stated = [found for match in _STATEMENT.finditer(text) if (found := _statement(match))]
    given, category = metadata.get("entity"), metadata.get("category")
    if isinstance(given, str) and given.strip():
        entity: str | None = given.strip()
    else:
        entity = _subject(text, source, stated)
    statements = [(entity_key(name), kind) for name, kind in stated]
    if entity and isinstance(category, str) and category.strip():
        statements = [pair for pair in statements if pair[0] != entity_key(entity)]
        statements.append((entity_key(entity), category.strip().lower()))
    listed = metadata.get("features")
    words = (
        " ".join(map(str, listed))
        if isinstance(listed, list)
        else _STATEMENT.sub(r"\g<rest>", text)
    )
    return Reading(
        entity, statements, set(terms.keywords(words)) - set(terms.keywords(entity or ""))
    )


def _statement(match: re.Match[str]) -> tuple[str, str] | None:
    """The category is the last word before the first function word: a very good *dog* who..."""
    words = match["entity"].split()
    while words and words[0].lower() in _TIME_WORDS:
        del words[0]
    if not words or any(word.lower() in terms.STOP_WORDS for word in words):
        return None
    kind = None
    for word in match["kind"].lower().split():
        if kind in ("kind", "type", "sort", "breed") and word == "of":
            continue
        if word not in _DEGREES and (word in terms.STOP_WORDS or word in ("named", "called")):
            break
        kind = word
    return (" ".join(words), kind) if kind and kind not in _NOT_KINDS else None


def _subject(text: str, source: str | None, stated: list[tuple[str, str]]) -> str | None:
    speaker = _SPEAKER.match(text)
    start = speaker.end() if speaker else 0
    if stated and 0 <= text.find(stated[0][0], start) <= start + len("their "):
        return stated[0][0]
    if speaker and (source is None or entity_key(speaker[1]) == entity_key(source)):
        return speaker[1]
    words = _WORD.findall(text, start)
    if source and words and words[0].lower() in ("i", "we"):
        return source
    telling = [
        index
        for index, word in enumerate(words)
        if not terms.is_filler(word.lower()) and word.lower() not in _TIME_WORDS
    ]
    if not telling:
        return source
    names = [index for index in telling if words[index][0].isupper()]
    # "The dog chased Rex" is about the dog, and "My dog Rex" about Rex.
    described = telling[0] == 1 and re.fullmatch(_DETERMINER, f"{words[0]} ") and 2 not in names
    start = end = telling[0] if described or not names else names[0]
    while end in names and end + 1 in names and words[end].isalpha():
        end += 1
    return re.sub(r"['’]s$", "", " ".join(words[start : end + 1]))


class _Index:
    """By entity, the rows that state its category or name it in their metadata."""

    def __init__(self) -> None:
        self.statements: dict[str, list[tuple[int, str]]] = defaultdict(list)
        self.named: dict[str, list[int]] = defaultdict(list)
        self._covered = 0

    def catch_up(self, rows: Rows, at_most: int | None = None) -> bool:
        """Whether it now covers every row."""
        flags = rows.flags.view()[self._covered :][:at_most]
        new = self._covered + np.flatnonzero(flags & MAY_CLASSIFY)
        self._covered += len(flags)
        for row in new.tolist():
            reading = read_row(rows, row)
            for key, category in reading.statements:
                self.statements[key].append((row, category))
            if reading.entity:
                self.named[entity_key(reading.entity)].append(row)
        return self._covered == len(rows)


def index_of(hrm: Hrm) -> _Index:
    index: _Index = hrm.caches.setdefault("entities", _Index())
    return index


def read_row(rows: Rows, row: int) -> Reading:
    record = rows.record(row)
    return read(rows.content(row), record.source, record.metadata)


class Abstraction:
    """Categories as one view's facts give them."""

    def __init__(self, view: View) -> None:
        self._view, self._rows = view, view.hrm.rows
        self._index = index_of(view.hrm)
        self._index.catch_up(self._rows)
        view.hrm.settle()
        imagined = self._rows.source.view()[: view.size] == name_code(events.SELF_IMAGINATION)
        self.episodes: Array = view.filtered(view.facts) & ~imagined
        self._readings: dict[int, Reading] = {}

    def reading(self, row: int) -> Reading:
        if row not in self._readings:
            self._readings[row] = read_row(self._rows, row)
        return self._readings[row]

    def categorize(self, entity: str) -> Category:
        key = entity_key(entity)
        category, evidence = self._admitted(key)
        if category is None and (spoke := self._spoke(entity)):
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

    def _spoke(self, entity: str) -> Evidence | None:
        words, size = terms.terms_of(entity), self._view.size
        speakers = self._view.hrm.postings.speaker.view()[:size]
        like = speakers == (words[0] & 0xFFFFFFFF if words else 0)
        sources = self._rows.source.view()[:size]
        rows = np.flatnonzero(self.episodes & (like | (speakers == 0)) & (sources != 0))
        for index in np.unique(sources[rows], return_index=True)[1][:_MENTIONS]:
            record = self._rows.record(rows[index])
            if entity_key(record.source or "") == entity_key(entity):
                return Evidence("spoke", INTERLOCUTOR, record.memory_id, record.source)
        return None

    def _induced(self, key: str) -> tuple[str | None, list[Evidence]]:
        features = self._features(key)
        others = {
            entity_key(entity): (entity, row)
            for feature in sorted(features)[:_FEATURES]
            for row in self._mentions(code_of(feature))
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
        rows = [*named, *(row for term in terms.terms_of(key)[:1] for row in self._mentions(term))]
        readings = (self.reading(row) for row in rows if self.episodes[row])
        about = (one.features for one in readings if entity_key(one.entity or "") == key)
        return set[str]().union(*about)

    def _mentions(self, term: int) -> list[int]:
        rows = self._view.hrm.postings.rows_with(term)
        rows = rows[rows < self._view.size]
        return list(map(int, rows[self.episodes[rows]][-_MENTIONS:]))


def _winner(totals: dict[str, float], least: float) -> str | None:
    ranked = sorted(((round(total, 9), name) for name, total in totals.items()), reverse=True)
    if not ranked or ranked[0][0] < least:
        return None
    return UNKNOWN if ranked[1:] and ranked[1][0] == ranked[0][0] else ranked[0][1]
