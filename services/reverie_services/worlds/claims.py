"""What a sentence claims, and whether two claims agree.

Cosine cannot tell: with our model a negation scores 0.93 and a changed number 0.94, above most
paraphrases. So a claim is reduced to the words that it is about, and those have to match.
"""

import re
from enum import Enum
from functools import lru_cache

from msgspec import Struct

from reverie.protocol.ids import code_of
from reverie_engine.text import probes, retractions, terms
from reverie_engine.text.probes import Kinds
from reverie_services.worlds import lexicon

_MAX_WORDS = 28
_MAX_TOPICS = 9
_MAX_CLAIMS = 4
_READ_CHARACTERS = 2000

_LEAST_STANDING = -1.0
_LIGHT = {"fly", "work", "exercise"}  # classes of verbs that are as often nouns, as "train" is
_NAME = re.compile(r"(?<=[^.!?:] )[A-Z]\w+|^[A-Z]\w+(?=['’]s| (?:always|never|\w+s)\b)")
_TOKEN = re.compile(r"\d+(?:[.,:]\d+)*|[^\W\d_]+(?:'\w+)?(?:\+\+|#)?|[,€$£%]")
_LEAD = re.compile(r"^(?:(?:\w+[,:!] )|(?:and|but|also|plus) )+")
_SOME_IDIOM = re.compile("|".join(pattern.pattern for pattern, _ in lexicon.IDIOMS))
_SELF = frozenset({"i", "me", "my", "mine", "myself"})
_DETERMINERS = frozenset({"the", "a", "an", "his", "her", "their", "my", "our"})
_GROUP = frozenset({"we", "us", "our", "ours"})
_OBLIGING = frozenset({"must", "should", "every", "each", "only", "daily", "weekly", "monthly"})
_ORDERING = frozenset({"before", "after", "under", "below", "above", "until"})


class Claim(Struct, array_like=True):
    start: int
    end: int
    topics: list[str]  # in the sentence's order
    joined: list[str]  # topics that only qualify the next word, as in "green tea"
    verb: str | None  # the class of its main verb, unless that is a light one
    actors: list[str]  # the topics before the main verb
    negated: bool
    second: str | None  # the topic that comes off worse in a comparison
    personal: bool  # it says "I", so its wording needs its speaker
    # Of the one claim of an observation that seems to state a standing preference or a habit:
    standing: float | None = None  # the log of the odds of that
    instructs: bool = False  # it says what is wanted or ruled out, so that once is enough
    said: tuple[int, int] | None = None  # the part of the text that states it
    names: list[str] = []
    retracts: bool = False  # it has a word of change, so it may take a standing one back


class Relation(Enum):
    UNRELATED, SUPPORTS, CONTRADICTS = range(3)


def is_small_talk(text: str, source: str | None) -> bool:
    """Whether it is nothing but greetings, thanks and the like."""
    said = text[terms.after_speaker(text, source) :].strip()
    about_someone = re.search(r"\b(?:I|[Ww]e|[Mm]y) \w+ \w+ (?:in|on|at|every)\b", said[:200])
    return len(said) <= 200 and not about_someone and not terms.substance(said)


def claims_in(text: str, source: str | None) -> list[Claim]:
    offset = terms.after_speaker(text, source)
    found = []
    for start, end in terms.sentences(text[offset:_READ_CHARACTERS]):
        if claim := _claim(text[offset + start : offset + end], offset + start, source):
            found.append(claim)
            if len(found) == _MAX_CLAIMS:
                break
    return found


def with_standing(text: str, source: str | None, claims: list[Claim], kinds: Kinds) -> list[Claim]:
    """The claims, of which the one that states the preference is marked. It is made if need be."""
    start, end = kinds.span
    said = text[start:end]
    standing = kinds.standing >= _LEAST_STANDING and probes.is_telling(said, kinds)
    retracts = retractions.may_take_back(said)
    if not (standing or retracts):
        return claims
    spans = [(start + a, start + b) for a, b in terms.sentences(said)] or [kinds.span]
    best = max(spans, key=lambda span: probes.by_words(text[slice(*span)]))
    claim = next((one for one in claims if one.start == best[0]), None)
    if claim is None:
        sentence = text[slice(*best)]
        claim = _read(sentence, best[0], _words(sentence), source)
        claims = [*claims, claim]
    claim.retracts = retracts
    if not standing:
        return claims
    claim.standing, claim.instructs, claim.said = kinds.standing, probes.instructs(said), kinds.span
    claim.personal |= not _SELF.isdisjoint(_words(said))
    names = (name for name in _NAME.findall(said.strip()) if not terms.is_filler(name.lower()))
    claim.names = sorted({*terms.keywords(" ".join(names))} - lexicon.EXACT)
    if claim.personal:
        claim.names += terms.keywords(source or "")
    return claims


def may_reword(one: Claim, other: Claim) -> bool:
    """Whether two standing claims that are close in meaning can be the same one.

    Look-alikes are closer than most rewordings, and are known by having one word for another.
    """
    mine, theirs = set(one.topics), set(other.topics)
    shared, alike = mine & theirs, len(mine & theirs) >= 0.5 * max(len(mine), len(theirs))
    if one.names and other.names and set(one.names).isdisjoint(other.names):
        return False
    exact = [{topic for topic in own - shared if _is_exact(topic)} for own in (mine, theirs)]
    if all(exact) or (alike and mine - shared and theirs - shared):
        return False
    if shared == min(mine, theirs, key=len) and _has_other_actor(one, other):
        return False
    if len(shared) < 0.6 * min(len(mine), len(theirs)):
        return True
    other_verb = (
        one.verb and other.verb and one.verb != other.verb and not _LIGHT & {one.verb, other.verb}
    )
    other_order = one.second and other.second and one.second != other.second
    return not (other_verb or other_order or one.negated != other.negated)


def _has_other_actor(one: Claim, other: Claim) -> bool:
    """As "Marta's brother" is beside "Marta"."""
    longer, shorter = sorted((one, other), key=lambda claim: -len(claim.topics))
    owned = longer.topics[1:2] if longer.topics[0] in longer.joined else []
    return longer.topics[0] in longer.names and not {*owned} <= {*shorter.topics}


def _is_exact(topic: str) -> bool:
    return topic in lexicon.EXACT or topic in lexicon.UNITS or not topic.isalpha()


def keys_of(claim: Claim) -> tuple[int, list[int]]:
    """A hash of its topics, and one for each way to leave out a topic that may be missing."""
    topics = sorted(set(claim.topics))
    spare = [topic for topic in topics if _may_be_missing(topic, claim)] if len(topics) > 2 else []
    shorter = [code_of(" ".join(t for t in topics if t != missing)) for missing in spare]
    return code_of(" ".join(topics)), shorter


def relation(one: Claim, other: Claim) -> Relation:
    if len(set(one.topics)) < len(set(other.topics)):
        one, other = other, one
    extra = set(one.topics) - set(other.topics)
    if set(other.topics) - set(one.topics) or len(extra) > 1:
        return Relation.UNRELATED
    if not all(_may_be_missing(topic, one) for topic in extra):
        return Relation.UNRELATED
    if one.verb and other.verb and one.verb != other.verb:
        return Relation.UNRELATED
    if one.second and other.second and one.second != other.second:
        reversed_order = one.negated == other.negated
        return Relation.CONTRADICTS if reversed_order else Relation.UNRELATED
    mine, theirs = set(one.actors), set(other.actors)
    if mine - theirs - extra and theirs - mine:  # who does what to whom has changed
        return Relation.UNRELATED
    return Relation.SUPPORTS if one.negated == other.negated else Relation.CONTRADICTS


def _may_be_missing(topic: str, claim: Claim) -> bool:
    compared = topic == (claim.second or "").removeprefix("after ")
    return not (_is_exact(topic) or compared or topic in claim.joined or topic in claim.actors)


@lru_cache(maxsize=65_536)
def _stem(word: str) -> str | None:
    return next(terms.keywords(word), None)


def _words(sentence: str) -> list[str]:
    text = terms.fold_case(terms.without_addressee(sentence)).replace("’", "'").rstrip(".! ")
    if _SOME_IDIOM.search(text):
        for pattern, meaning in lexicon.IDIOMS:
            text = pattern.sub(meaning, text)
    text = re.sub(r"(?<=\d):00|(?<=\d),(?=\d{3})|(?<=[\d ][ap])\.(?=m)", "", text)
    text = re.sub(r"(?<=\d) ?am\b", "", text.replace("n't", " not"))
    if (lead := _LEAD.match(text)) and all(map(_is_padding, re.findall(r"\w+", lead[0]))):
        text = text[lead.end() :]
    return [word.partition("'")[0] + "'" * word.endswith("'s") for word in _TOKEN.findall(text)]


def _is_padding(word: str) -> bool:
    return terms.is_filler(word) or _stem(word) in lexicon.PADDING


def _is_general(sentence: str, words: list[str]) -> bool:
    """Whether it can be about more than one occasion."""
    if sentence.startswith(("[", "(")) or re.search(r"['’]ll\b", sentence):
        return False
    if sentence.endswith(("?", "？", ":")) or not 2 < len(words) <= _MAX_WORDS:
        return False
    if words[0].rstrip("'") in lexicon.POINTING or "you" in words[1:] or "your" in words[1:]:
        return False
    if any(word in _OBLIGING or word == "never" or _stem(word) in lexicon.CUES for word in words):
        return not lexicon.ONE_OFF & {*words} - {"last"}
    past = any(
        word in lexicon.PAST
        or (word.endswith("ed") and words[index - 1] not in ("is", "are", "be", "get", "gets"))
        for index, word in enumerate(words[:4])
        if index
    )
    return not past and not lexicon.ONE_OFF & {*words} and "will" not in words


def _claim(sentence: str, start: int, source: str | None) -> Claim | None:
    words = _words(sentence) if len(sentence) <= 10 * _MAX_WORDS else []
    if not _is_general(sentence, words):
        return None
    claim = _read(sentence, start, words, source)
    return claim if 2 <= len(claim.topics) <= _MAX_TOPICS and terms.substance(sentence) else None


def _read(sentence: str, start: int, words: list[str], source: str | None) -> Claim:
    reading = _Reading(words, next(terms.keywords(source or ""), None) or "i")
    return Claim(
        start=start,
        end=start + len(sentence.rstrip()),
        topics=list(dict.fromkeys(reading.topics)),
        joined=reading.joined,
        verb=reading.verb,
        actors=reading.actors or [],
        negated=reading.negations % 2 == 1,
        second=reading.second,
        personal=reading.personal,
    )


class _Reading:
    """One pass over a sentence's words."""

    def __init__(self, words: list[str], speaker: str) -> None:
        self.topics: list[str] = []
        self.joined: list[str] = []
        self.verb: str | None = None
        self.actors: list[str] | None = None
        self.negations = 0
        self.second: str | None = None
        self.personal = False
        self._words, self._speaker = words, speaker
        self._marker: str | None = None  # a word of comparison, until its topic comes
        self._previous: str | None = None  # the last word, if it was a topic
        self._prefers = any(_stem(word) == "prefer" for word in words)
        for index, word in enumerate(words):
            topic = self._topic(index, word.rstrip("'"))
            if topic:
                self._take(topic)
            self._previous = topic

    def _topic(self, index: int, word: str) -> str | None:
        before = self._words[index - 1] if index else ""
        if word in _SELF or word in _GROUP:
            self.personal |= word in _SELF
            return self._speaker if word in _SELF else None
        if word == "not" and before == "," and self.topics:
            self._marker = "than"
        elif word in lexicon.NEGATIONS:
            self.negations += 1
            if word not in terms.STOP_WORDS and word not in ("never", "without"):
                self._reach_verb(index)
        elif word in ("than", "over", "from") or word in _ORDERING:
            self._marker = word
            if word in ("under", "below", "above", "until"):
                return "maximum" if word in ("under", "below") else f"{word}."
        elif word == "to" and self._prefers and self._previous and not self.second:
            self._marker = "than"
        elif word[0].isdigit() or word in lexicon.NUMBERS:
            return lexicon.NUMBERS.get(word, word)
        elif word in lexicon.UNITS:
            return lexicon.UNITS[word]
        elif word in ("has", "have", "does", "do"):
            self._reach_verb(index)
        elif (stem := _stem(word)) and stem not in lexicon.PADDING and word not in ("daily", "pm"):
            return self._content_word(index, word, stem)
        return None

    def _content_word(self, index: int, word: str, stem: str) -> str | None:
        before = self._words[index - 1] if index else ""
        thing = before in _DETERMINERS or before.endswith("'")
        if stem in lexicon.CUES or (stem in lexicon.LIGHT and not thing):
            if not word.endswith("ly") and word not in ("always", "often") and not thing:
                self._reach_verb(index)
            return None
        if stem in lexicon.VERB_CLASS and self.verb is None and self._is_verb(index, word, thing):
            self.verb = lexicon.VERB_CLASS[stem]
            self._reach_verb(index)
            return self.verb if self.verb in lexicon.ACTIVITIES else None
        return None if terms.is_filler(word) else lexicon.VERB_CLASS.get(stem, stem)

    def _is_verb(self, index: int, word: str, thing: bool) -> bool:
        return not thing and (bool(self.topics) or index > 0 or not word.endswith(("s", "ing")))

    def _reach_verb(self, index: int) -> None:
        passive = any(word in ("is", "are", "be", "gets", "get") for word in self._words[:index])
        if self.actors is None and self.topics and not passive:
            self.actors = [topic for topic in self.topics if topic not in lexicon.EXACT]

    def _take(self, topic: str) -> None:
        if self._marker:
            self.second = f"after {topic}" if self._marker == "after" else topic
            self._marker = None
        if self._previous and self._previous != self._speaker and self._previous.isalpha():
            self.joined += [self._previous, topic]
        self.topics.append(topic)
