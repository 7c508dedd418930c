"""Whether two memories are about the same matter, and the words that show it."""

from collections import Counter
from functools import cached_property

from msgspec import Struct

from reverie.protocol import events
from reverie.protocol.simulation import ShortlistReply, ShortRow
from reverie_engine.embedding.vectors import dequantise, in_model
from reverie_engine.hrm.rows import ASSISTANT_NAMES
from reverie_engine.simulation import scenes
from reverie_engine.text import probes, terms
from reverie_engine.text.topics import name_others, shared_topics

_RELATED, _LOOSELY_RELATED = 0.4, 0.2  # cosines; below them, a shared word is chance
_ONE_WORD_ENOUGH = 0.5  # below it, one shared word often has two senses
_REPEATED = 0.92  # above it, the same thing was said twice
_MOST_SHARE = 0.4  # a word in more of a shortlist than this tells nothing of two of its rows


class Thread(Struct):
    earlier: ShortRow
    later: ShortRow
    quotes: list[events.Quote]  # a sentence of each, which both have the topics
    topics: list[str]
    similarity: float

    @property
    def days_apart(self) -> float:
        return (self.later.occurred_at - self.earlier.occurred_at).total_seconds() / 86_400


class Threads:
    """Among the facts of one shortlist. A loose one needs only a person or thing in common."""

    def __init__(self, shortlist: list[ShortRow], source: ShortlistReply, *, loose: bool) -> None:
        self._shortlist, self._space, self._loose = shortlist, source.space, loose
        cosines = _LOOSELY_RELATED if loose else _RELATED, _ONE_WORD_ENOUGH, _REPEATED
        self._least, self._one_word, self._most = (in_model(c, source.unrelated) for c in cosines)
        self._facts = [row for row in shortlist if row.vector and _is_told(row)]
        self._vectors = {row.memory_id: dequantise(row.vector) for row in shortlist if row.vector}
        self._telling: dict[str, bool] = {}

    def from_row(self, row: ShortRow) -> list[Thread]:
        """To rows of another day or conversation, the most alike first."""
        if not (row.vector and _is_told(row) and self._says_something(row)):
            return []
        others = (one for one in self._facts if one is not row)
        threads = (self._between(row, one) for one in others if self._loose or _are_apart(row, one))
        return sorted(filter(None, threads), key=lambda thread: -thread.similarity)

    def _between(self, one: ShortRow, other: ShortRow) -> Thread | None:
        similarity = float(self._vectors[one.memory_id] @ self._vectors[other.memory_id])
        if not self._least <= similarity <= self._most or not self._says_something(other):
            return None
        pair = sorted((one, other), key=lambda row: row.occurred_at)
        shared = shared_topics(*((row.content, row.source) for row in pair))
        for word in sorted(filter(self._is_rare, shared), key=self._uses):
            quotes = [scenes.best_quote(row, word) for row in pair]
            first, second = (r.content[q.start : q.end] for r, q in zip(pair, quotes, strict=True))
            topics = [*filter(self._is_rare, shared_topics((first, None), (second, None)))]
            needed = 1 if self._loose or similarity >= self._one_word else 2
            telling = len(topics) >= needed and self._tells(first) and self._tells(second)
            if telling and not name_others(first, second):
                return Thread(pair[0], pair[1], quotes, topics[:3], similarity)
        return None

    def _says_something(self, row: ShortRow) -> bool:
        if row.memory_id not in self._telling:
            start = terms.after_speaker(row.content, row.source)
            kinds = probes.kinds_of(row.content, self._vectors[row.memory_id], self._space, start)
            self._telling[row.memory_id] = probes.is_telling(row.content[start:], kinds)
        return self._telling[row.memory_id]

    def _tells(self, text: str) -> bool:
        """Of a quoted sentence, whose memory has passed with its vector."""
        if not probes.knows_words_of(text):
            return len(terms.substance(text)) > 1 and not text.endswith("?")
        return probes.is_telling(text, probes.kinds_of(text, None, self._space))

    def _uses(self, word: str) -> int:
        return max((self._spread[code] for code in terms.terms_of(word)), default=0)

    def _is_rare(self, word: str) -> bool:
        return self._loose or self._uses(word) <= max(4, _MOST_SHARE * len(self._shortlist))

    @cached_property
    def _spread(self) -> Counter[int]:
        texts = (row.content[:1000] for row in self._shortlist)
        return Counter(code for text in texts for code in set(terms.terms_of(text)))


def _is_told(row: ShortRow) -> bool:
    source = (row.source or "").lower()
    made = row.simulated or row.dreamed or source == events.EXTRACTED
    return not made and source not in ASSISTANT_NAMES


def _are_apart(one: ShortRow, other: ShortRow) -> bool:
    together = one.conversation is not None and one.conversation == other.conversation
    same_day = one.occurred_at.date() == other.occurred_at.date()
    return not (together and same_day)
