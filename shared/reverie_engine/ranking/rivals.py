"""Which memory a new fact seems to outdate, when there is no query to say what matters.

Each of the few earlier rows that are most like it is judged by a logistic regression. The one that
was told later is the successor, so a backdated import is handled too.
"""

import math
import re
from collections import Counter
from functools import cache

import numpy as np
from msgspec import Struct

from reverie_engine.embedding.vectors import QueryVector, dequantise, unit
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.view import View
from reverie_engine.ranking import kinds, weights
from reverie_engine.ranking.scan import Scan
from reverie_engine.text import changes, retractions, terms
from reverie_engine.text.changes import CHANGE, FIGURE, HEDGE, MANY
from reverie_engine.text.probes import change_axis

RIVALS = 8
_FEW_RIVALS, _LEAST_COSINE = 3, 0.25
_NOMINATED = 24
_READ_CHARACTERS = 1000
_FOR_WORDS = 0.08  # what a shared rare word counts for, beside the cosine
_ALIKE = 0.19  # with more of their words in common, two texts are built alike
_NAME = re.compile(r"(?<=[^.!?:] )[A-Z]\w+")
_FIGURES = re.compile(r"\d+|\w{3,6}day")
_AS_USUAL = re.compile(r"\bas (?:usual|ever|always)\b", re.I)


class Pair(Struct):
    old: int
    new: int
    features: dict[str, float]
    repeats: bool  # the later one only says the same again

    def confidence(self, fitted: dict[str, float] = weights.OUTDATING) -> float:
        if self.repeats:
            return 0.0
        if self.features["adds"] and self.features["same_words"] > _ALIKE:
            return 0.0  # one more allergy, say
        odds = sum(weight * self.features[name] for name, weight in fitted.items())
        return 1 / (1 + math.exp(-odds))


class _Reading:
    """What is compared of one row."""

    def __init__(self, view: View, row: int) -> None:
        hrm, rows = view.hrm, view.hrm.rows
        whole = rows.content(row)
        start = terms.after_speaker(whole, rows.record(row).source)
        self.text = whole[start : start + _READ_CHARACTERS].strip() or whole[:start]
        self.row, self.traits = row, hrm.postings.traits.values[row]
        self.words = set(terms.terms_of(self.text))
        self.names = set(terms.terms_of(" ".join(_NAME.findall(self.text))))
        self.vector = dequantise(hrm.passages.vectors(row, most=1)[0])
        self.kinds = kinds.kinds_at(hrm, row)
        self.announces = 10 * float(self.vector @ change_axis(hrm.space))
        self.source, self.conversation = rows.source.values[row], rows.conversation.values[row]
        self.told = kinds.told_at(hrm, row)


class Rivals:
    def __init__(self, view: View) -> None:
        view.hrm.settle()
        self._view = view
        self.eligible = kinds.told(view) & (view.hrm.passages.count.view()[: view.size] > 0)
        self._read = cache(lambda row: _Reading(view, row))

    def of(self, row: int) -> list[Pair]:
        """Its pairs with rows that were stored before it, the most alike first."""
        own = self._read(row)
        scan = Scan(self._view, own.text)
        scan.aim(QueryVector(own.vector))
        pool, text = scan.candidates(), self._view.hrm.rows.text.view()
        pool = pool[(pool < row) & self.eligible[pool] & (text[pool] != text[row])]
        rough = scan.closeness(pool)[0] + 2 * scan.bm25[pool] / max(scan.rarity.sum(), 1e-9)
        others = map(self._read, pool[np.argsort(-rough, kind="stable")[:_NOMINATED]].tolist())
        rarity = scan.rarity / math.log(scan.census.documents + 2)
        rarity_of = dict(zip(scan.number_of, rarity.tolist(), strict=True))
        pairs = [_compared(own, other, scan.centre, rarity_of) for other in others]
        return _ranked(pairs)

    def among(self, rows: list[int]) -> list[Pair]:
        """The pairs within a few rows, which takes no scan of the store."""
        readings = [self._read(row) for row in sorted(rows) if self.eligible[row]]
        if len(readings) < 2:
            return []
        vectors = np.array([one.vector for one in readings])
        scan = Scan(self._view, "")
        scan.aim(QueryVector(vectors[0]))
        centre, cosines = scan.centre, vectors @ vectors.T
        uses = Counter(word for one in readings for word in one.words)
        scale = math.log(len(readings) + 2)
        rarity = {word: math.log(1 + len(readings) / count) / scale for word, count in uses.items()}
        pairs = []
        for place, own in enumerate(readings):
            closest = np.argsort(-cosines[place, :place], kind="stable")[:_FEW_RIVALS].tolist()
            others = (readings[n] for n in closest if cosines[place, n] >= _LEAST_COSINE)
            unlike = (other for other in others if other.text != own.text)
            pairs += _ranked([_compared(own, other, centre, rarity) for other in unlike])
        return pairs


def _ranked(pairs: list[Pair]) -> list[Pair]:
    pairs.sort(key=_likeness, reverse=True)
    for rank, pair in enumerate(pairs[:RIVALS]):
        pair.features |= {"rank": math.log1p(rank), "gap": _likeness(pair) - _likeness(pairs[0])}
    return pairs[:RIVALS]


def _likeness(pair: Pair) -> float:
    return pair.features["cosine"] + _FOR_WORDS * pair.features["rare_words"]


def _compared(one: _Reading, other: _Reading, centre: Array, rarity: dict[int, float]) -> Pair:
    old, new = (one, other) if one.told < other.told else (other, one)
    names, shared, both = old.names | new.names, old.words & new.words, old.traits & new.traits
    cosine = float(unit(old.vector - centre) @ unit(new.vector - centre))
    same_words = len(shared) / max(len(old.words | new.words), 1)
    two_speakers = old.source != new.source
    features = {
        "bias": 1,
        "cosine": cosine,
        "rare_words": min(sum(rarity.get(word, 0) for word in sorted(shared - names)), 4),
        "overlap": len(shared) / max(min(len(old.words), len(new.words)), 1),
        "same_words": same_words,
        "parallel": same_words >= 0.4,
        "same_names": min(len(shared & names), 2),
        "other_names": bool(old.words & names and new.words & names and not shared & names),
        "another": changes.is_about_another(new.text, old.text, parallel=same_words > _ALIKE),
        "figures": both & FIGURE != 0,
        "loses_figure": old.traits & ~new.traits & FIGURE != 0,
        "old_announces": old.announces,
        "announces": new.announces,
        "alike_change": cosine * new.announces,
        "old_standing": old.kinds.standing,
        "standing": new.kinds.standing,
        "both_standing": min(old.kinds.standing, new.kinds.standing),
        "old_lasting": old.kinds.lasting,
        "lasting": new.kinds.lasting,
        "chatter": max(old.kinds.chatter, new.kinds.chatter, -2),
        "length": math.log(max(len(old.words), 1) * max(len(new.words), 1)),
        "exclaims": ("!" in old.text) + ("!" in new.text),
        "change": new.traits & CHANGE != 0,
        "old_hedge": old.traits & HEDGE != 0,
        "adds": both & MANY != 0 and not new.traits & CHANGE,
        "tentative": changes.is_tentative(new.text),
        "two_speakers": two_speakers,
        "each_of_self": two_speakers and both & terms.FIRST_PERSON != 0,
        "same_talk": old.conversation != 0 and old.conversation == new.conversation,
    }
    numbers = {name: float(value) for name, value in features.items()}
    return Pair(old.row, new.row, numbers, _repeats(old, new, same_words))


def _repeats(old: _Reading, new: _Reading, same_words: float) -> bool:
    """With no sign of change, the same words or the same habit in other words."""
    reworded = min(old.kinds.standing, new.kinds.standing) > 0 and same_words < 0.4
    if not (reworded or new.words <= old.words | _usual() or _AS_USUAL.search(new.text)):
        return False
    if new.traits & CHANGE or retractions.may_take_back(new.text):
        return False
    if retractions.denies(old.text) != retractions.denies(new.text):
        return False
    return set(_FIGURES.findall(new.text.lower())) <= set(_FIGURES.findall(old.text.lower()))


@cache
def _usual() -> set[int]:
    return set(terms.terms_of("every always usually go"))
