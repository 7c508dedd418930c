"""The people and things that an English text names, found without a parser."""

import re
from functools import lru_cache

from reverie_engine.text import terms

_READ_CHARACTERS = 1000
_NAME = re.compile(r"(?<![.!?:\"“] )(?<=[ (])[A-Z][^\W\d_]{2,}")
# A capital tells nothing at the start of a sentence, so there a verb has to follow.
_SUBJECT = re.compile(r"(?:^|[.!?] )([A-Z][^\W\d_]{2,})(?=['’]s| (?:always|never|\w+(?:s|ed))\b)")
# After one of these come a few words of a noun phrase.
_PHRASE = re.compile(
    r"(?:\b(?:the|an?|my|our|his|her|their|some|this|of|for|about|with|at|on|in)|['’]s) "
    r"(?=((?:[^\W\d_]{2,} ?){1,3}))",
    re.I,
)
_ASIDE = re.compile(r"\[[^][]*]")  # such as the caption of a picture
_WORD = re.compile(r"[^\W\d_]{3,}")
_VAGUE = frozenset(
    terms.keywords(
        """
        thing stuff way time day week month year night morning afternoon evening weekend moment
        lot bit kind sort part rest end start top side one two three four five six first second
        last next new old big small little long whole best better few many much people life world
        user assistant photo picture idea plan place point reason chance sense need now still get
        go make take come say know want feel look use put keep try help work like love back
        monday tuesday wednesday thursday friday saturday sunday january february march april may
        june july august september october november december today tomorrow yesterday
        even together energy impact difference motivation support journey experience feeling joy
        happiness strength power change group other self passion inspiration mind heart future lives
        eye hand turn super since hard tough name
        """
    )
)


def topics_of(text: str, source: str | None) -> dict[str, str]:
    """Each one's word as it is written, by its stem. Whom the text speaks to is not among them."""
    said = _said(text, source)
    words = _names(said)
    for phrase in _PHRASE.findall(said):
        for word in phrase.split():
            if word.lower() in terms.STOP_WORDS or word.endswith(
                ("ed", "ly", "ing", "ings", "ful", "ence", "ive", "ous")
            ):
                break
            words.append(word)
    return _by_stem(words)


def shared_topics(one: tuple[str, str | None], other: tuple[str, str | None]) -> list[str]:
    """Words that both use, and one names a thing by; names first. Each is a text and source."""
    (own_stems, own_topics), (its_stems, its_topics) = _vocabulary(*one), _vocabulary(*other)
    both = own_stems & its_stems
    found = [word for stem, word in (its_topics | own_topics).items() if stem in both]
    return sorted(found, key=lambda word: not word[0].isupper())


def name_others(one: str, other: str) -> bool:
    """Whether each names someone or something, and neither what the other does."""
    mine, theirs = (_by_stem(_names(_said(text, None))).keys() for text in (one, other))
    mentioned = mine & set(terms.keywords(other)) or theirs & set(terms.keywords(one))
    return bool(mine and theirs and not mentioned)


@lru_cache(maxsize=256)  # each text of a shortlist is compared with many of the others
def _vocabulary(text: str, source: str | None) -> tuple[set[str], dict[str, str]]:
    return set(_by_stem(_WORD.findall(_said(text, source)))), topics_of(text, source)


def _names(said: str) -> list[str]:
    return _NAME.findall(said) + _SUBJECT.findall(said)


def _said(text: str, source: str | None) -> str:
    start = terms.after_speaker(text, source)
    said = _ASIDE.sub("", text[start : start + _READ_CHARACTERS])
    return terms.without_addressee(said.strip())


def _by_stem(words: list[str]) -> dict[str, str]:
    return {stem: word for word in words if (stem := _stem_of(word))}


@lru_cache(maxsize=16_384)
def _stem_of(word: str) -> str | None:
    """None for a word that can be no topic."""
    stem = next(iter(terms.substance(word)), None)
    return stem if stem not in _VAGUE and len(word) > 2 else None
