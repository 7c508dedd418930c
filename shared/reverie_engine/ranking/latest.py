"""The latest word: a guess at which later row outdates each of the best rows for a query.

For an earlier row, every later one has odds of replacing it, from a few fitted features of the
pair, against odds of one that none does. Some pairs are ruled out whatever their odds: two
speakers, another person, a wish, or things that can both be true. Invariants:

- A guess points forward in time, so guesses form no cycle.
- It uses only the rows that it is given, and so nothing from beyond the view.
"""

import re

import numpy as np

from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.rows import BY_ASSISTANT
from reverie_engine.ranking import weights
from reverie_engine.ranking.kernels import compiled
from reverie_engine.ranking.scan import Scan
from reverie_engine.text import changes
from reverie_engine.text.changes import CHANGE, FIGURE, HEDGE, MANY
from reverie_engine.text.probes import change_axis
from reverie_engine.text.terms import FIRST_PERSON, terms_of

ROWS = 32  # no more, since a word's holders are the bits of one integer
JUDGED = 10  # the best rows, which alone can be outdated

_WORDS = 96  # of each text
_PARALLEL = 0.19  # with more of their words in common, two texts are built alike
_NAME = re.compile(r"\b[A-Z]\w+")
_PAIR = np.dtype([(name, np.float32) for name in weights.REPLACING])
_WEIGHTS = np.array([*weights.REPLACING.values()], np.float32)


class Contest:
    """Facts, best first. `features` and `possible` are indexed by the earlier and the later one."""

    def __init__(self, scan: Scan, rows: Array, told: Array, evidence: Array, meaning: Array):
        self._scan, self._rows = scan, rows
        hrm = scan.view.hrm
        table, index = hrm.rows, hrm.postings
        pairs = np.zeros((len(rows), len(rows)), _PAIR)
        names = np.array(terms_of(" ".join(_NAME.findall(scan.query))), np.int64)
        asked = scan.terms.astype(np.uint16), scan.shares, (scan.terms[:, None] == names).any(1)
        words = index.wording.view(), index.wording_end.view(), index.speaker.view()
        _compare_words(pairs, rows, *words, *asked)
        _compare_vectors(pairs, rows, *hrm.passages.arrays(), scan.centre, change_axis(hrm.space))
        columns = table.flags, index.traits, table.source
        values = rows, told, *(column.view().take(rows) for column in columns)
        tense = changes.asks_present(scan.query), changes.asks_past(scan.query)
        self.possible = _compare_rows(pairs, values, evidence - evidence[0], meaning, *tense)
        self.features = pairs.view(np.float32).reshape(len(rows), len(rows), -1)
        self._same_words = pairs["same_words"]
        self._twins = pairs["restates"] * (self._same_words >= 0.5)

    def rules_out(self, earlier: int, later: int) -> bool:
        """By checks that need the texts, and so are made only for a pair that is about to win."""
        rows = self._scan.view.hrm.rows
        old, new = int(self._rows[earlier]), int(self._rows[later])
        traits = self._scan.view.hrm.postings.traits.values
        not_mine = traits[old] & FIRST_PERSON and not traits[new] & (FIRST_PERSON | CHANGE)
        parallel = bool(not_mine or self._same_words[earlier, later] > _PARALLEL)
        known = f"{self._scan.query} {rows.record(old).source or ''} {rows.content(old)[:2000]}"
        text = rows.content(new)
        adds = changes.asks_for_many(self._scan.query) and not traits[new] & CHANGE
        tentative = changes.is_tentative(text) and not changes.is_tentative(rows.content(old))
        return adds or tentative or changes.is_about_another(text, known, parallel=parallel)

    def guesses(self, replacing: Array = _WEIGHTS) -> dict[int, int]:
        """For each row that seems outdated, the one that outdates it, both by their places."""
        periods, clock = self._scan.periods.tolist(), self._scan.view.clock
        if periods and not any(start <= clock < end for start, end in periods):
            return {}  # it is not about what holds now
        odds = np.exp(self.features @ replacing + weights.TWIN * self._twins) * self.possible
        found: dict[int, int] = {}
        for earlier in [0, *np.flatnonzero(odds[:JUDGED].max(axis=1) > 1).tolist()]:
            least = weights.PLAUSIBLE if earlier == 0 else 1
            while earlier not in found and (later := self._successor(earlier, odds, least)) >= 0:
                found[earlier], earlier = later, later
        return found

    def _successor(self, earlier: int, odds: Array, least: float) -> int:
        """A row that is likelier than none, or has more than the least chance; else -1."""
        own = odds[earlier]
        while own.max() > min(1, least * (1 + own.sum())):
            later = int(own.argmax())
            if not self.rules_out(earlier, later):
                return later
            own[later] = 0
        return -1


@compiled
def _compare_words(
    pairs: Array,
    rows: Array,
    wording: Array,
    ends: Array,
    speaker: Array,
    asked: Array,
    shares: Array,
    is_name: Array,
) -> None:
    holders, sizes = np.zeros(1 << 16, np.uint32), np.zeros(len(rows), np.int64)
    words = np.empty((len(rows), _WORDS), np.uint16)  # each row's, once each
    for index, row in enumerate(rows):
        start = ends[row - 1] if row else 0
        for word in wording[start : min(ends[row], start + _WORDS)]:
            if not holders[word] >> index & 1:
                holders[word] |= np.uint32(1 << index)
                words[index, sizes[index]] = word
                sizes[index] += 1
    for old in range(len(rows)):
        for word in words[old, : sizes[old]]:
            sharing = 0
            for new in range(len(rows)):
                sharing += holders[word] >> new & 1
            for new in range(len(rows) if sharing > 1 else 0):
                if holders[word] >> new & 1:
                    pair = pairs[old, new]
                    pair.same_words += 1 / max(sizes[old], sizes[new])
                    pair.rarest_word = max(pair.rarest_word, 2 / sharing)
    for index, row in enumerate(rows):  # a speaker's name is as good as in the text
        holders[speaker[row] & 0xFFFF] |= np.uint32(1 << index)
    for number, word in enumerate(asked):
        for old in range(len(rows)):
            for new in range(len(rows) if holders[word] >> old & 1 else 0):
                if not holders[word] >> new & 1:
                    pairs[old, new].loses_words += shares[number]
                    pairs[old, new].loses_name = max(pairs[old, new].loses_name, is_name[number])


@compiled
def _compare_vectors(
    pairs: Array,
    rows: Array,
    first: Array,
    count: Array,
    slot: Array,
    codes: Array,
    scale: Array,
    centre: Array,
    axis: Array,
) -> None:
    """By each row's first passage. A row that has no vectors is like no other."""
    vectors, lengths = np.zeros((len(rows), len(centre)), np.float32), np.ones(len(rows))
    for index, row in enumerate(rows):
        if count[row]:
            place, announces, square = slot[first[row]], np.float32(0), np.float32(1e-9)
            for dimension in range(len(centre)):
                value = codes[place, dimension] * scale[place]
                announces += value * axis[dimension]
                vectors[index, dimension] = value - centre[dimension]
                square += vectors[index, dimension] ** 2
            lengths[index] = np.sqrt(square)
            for other in range(len(rows)):
                pairs[other, index].announces = pairs[index, other].old_announces = 10 * announces
    for old in range(len(rows)):
        for new in range(old):
            product = np.float32(0)
            for dimension in range(len(centre)):
                product += vectors[old, dimension] * vectors[new, dimension]
            pairs[old, new].alike = pairs[new, old].alike = product / (lengths[old] * lengths[new])


@compiled
def _compare_rows(
    pairs: Array,
    values: tuple[Array, ...],
    lead: Array,
    meaning: Array,
    asks_present: bool,
    asks_past: bool,
) -> Array:
    """Sets the other features, and returns which pairs are possible at all."""
    rows, told, flags, traits, source = values
    possible = np.zeros(pairs.shape, np.bool_)
    for new in range(len(rows)):
        changed, closest = traits[new] & CHANGE != 0, -1.0
        for old in range(len(rows)):
            pair, both = pairs[old, new], traits[old] & traits[new]
            if (told[new], rows[new]) <= (told[old], rows[old]):
                continue
            if flags[new] & ~flags[old] & BY_ASSISTANT:  # it only goes by what it was told
                continue
            people = not (flags[old] | flags[new]) & BY_ASSISTANT
            two_speakers = people and source[old] != source[new] and both & FIRST_PERSON != 0
            parallel = pair.same_words > _PARALLEL
            hedged = parallel and traits[new] & ~traits[old] & HEDGE != 0
            elsewhere = parallel and pair.loses_words > 0.25
            adds = not changed and (both & MANY != 0 or hedged or elsewhere)
            possible[old, new] = not (two_speakers or adds or (parallel and pair.loses_name > 0))

            pair.bias, pair.asks_present, pair.asks_past = 1, asks_present, asks_past
            pair.lead, pair.meaning = max(lead[new], -15) / 4, meaning[new] / 4
            pair.change, pair.old_change = changed, traits[old] & CHANGE != 0
            pair.hedge = traits[new] & HEDGE != 0
            pair.loses_figure = traits[old] & ~traits[new] & FIGURE != 0
            pair.assistant = flags[new] & BY_ASSISTANT != 0
            pair.restates = pair.same_words > 0.3 and pair.loses_words == 0
            pair.template = max(pair.same_words - 2 * _PARALLEL, 0)
            pair.nearest = pair.alike + 0.3 * pair.rarest_word
            pair.alike_change = pair.nearest * min(max(pair.announces + changed, -1), 3)
            closest = max(closest, pair.nearest)
        for old in range(len(rows)):  # 1 for the earlier row that the later one is most like
            pairs[old, new].nearest = np.exp(5 * min(pairs[old, new].nearest - closest, 0))
    return possible
