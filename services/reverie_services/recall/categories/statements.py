"""The entity that a text is about, the categories that it states, and what else it says."""

import re
from functools import cached_property, lru_cache
from itertools import compress, count, takewhile
from typing import Any

from reverie_engine.text import terms

_READ_CHARACTERS = 2000

_WORD = re.compile(r"[^\W\d_][\w-]*(?:['’]s)?")
_DETERMINER = r"(?:(?i:the|my|our|your|his|her|their|an?) )?"
# For a text with a line end before it. Starting at a mark is far quicker than looking back for one.
_STATEMENT = re.compile(
    r"[.!?:\n](?:(?<=\n)|(?<!\n) )"
    rf"{_DETERMINER}(?P<entity>[\w-]+(?: [\w-]+){{0,2}}) is an? "
    r"(?P<kind>[\w-]+(?: [\w-]+){0,5})(?P<rest>[^.!?\n]*+)(?!\?)"
)
_DECORATION = re.compile(r"^(the|an?) |['’]s$")
_DEGREES = frozenset({"very", "more", "most", "too", "so"})
_NOT_KINDS = frozenset({"lot", "bit", "little", "few", "must", "shame", "pity", "way"})
_NOT_KINDS |= {"name", "choice", "idea", "word", "thing", "one"}  # "Miso is a lovely name"
_NAME = r"[A-Z][^\W\d_]+(?:[ -][A-Z][^\W\d_]+){0,2}"
_OWNER = r"(?:\b(?i:my|our|his|her|their|your)|['’]s)"
_KIND = r"(?P<kind>[a-z][a-z-]+(?: [a-z][a-z-]+){0,2})"
_INTRODUCTIONS = [
    re.compile(pattern)
    for pattern in (
        rf"{_OWNER} {_KIND},? (?P<name>{_NAME})",  # my cat Miso; my manager is Aisha
        rf"(?:\b(?i:the|an?) |^){_KIND}(?: is|['’]s)? (?:called|named) (?P<name>{_NAME})",
        rf"\b(?i:an?) {_KIND}, (?P<name>{_NAME})",  # a son, Finn
        rf"(?P<name>{_NAME})(?:,| is) (?:my|our|his|her|their|the) {_KIND}",  # Aisha, my manager
    )
]
_NOT_NAMES = re.compile(r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)days?|I[a-z]?")
_SPEAKER = re.compile(r"([^\W\d_][\w.-]*(?: [\w.-]+){0,2}): ")
_IRREGULAR_VERBS = {"said", "met", "saw", "told", "took", "got", "left", "sent", "went", "gave"}
_TIME_WORDS = frozenset({"yesterday", "today", "tonight", "tomorrow", "last", "next", "sometimes"})


class Reading:
    """What one row says."""

    def __init__(self, content: str, source: str | None, metadata: dict[str, Any]) -> None:
        text = self._text = content[:_READ_CHARACTERS]
        self._source, self._metadata = source, metadata
        matches = _STATEMENT.finditer("\n" + text)
        self._stated = [found for match in matches if (found := _statement(match))]
        # Each is an entity's key and a category.
        self.statements = [(entity_key(name), kind) for name, kind in self._stated]
        category = metadata.get("category")
        if isinstance(category, str) and category.strip() and self.entity:
            key = entity_key(self.entity)
            self.statements = [pair for pair in self.statements if pair[0] != key]
            self.statements.append((key, category.strip().lower()))

    @property
    def classifies(self) -> bool:
        return bool(self.statements) or "entity" in self._metadata

    @cached_property
    def entity(self) -> str | None:
        given = self._metadata.get("entity")
        if isinstance(given, str) and given.strip():
            return given.strip()
        return _subject(self._text, self._source, self._stated)

    @cached_property
    def features(self) -> set[str]:
        """Its other keywords."""
        if isinstance(listed := self._metadata.get("features"), list):
            words = " ".join(map(str, listed))
        else:
            words = _STATEMENT.sub(r" \g<rest>", "\n" + self._text)
        return set(terms.keywords(words)) - set(terms.keywords(self.entity or ""))


def introductions(content: str) -> list[tuple[str, str]]:
    """The names that the text introduces, each with what it calls them."""
    text, found = content[:_READ_CHARACTERS], []
    for match in (match for pattern in _INTRODUCTIONS for match in pattern.finditer(text)):
        name, words = match["name"], match["kind"].split()
        while words and words[-1] in ("is", "called", "named"):
            words.pop()
        if match.start("name") < match.start("kind"):  # what follows the noun phrase is not of it
            words = list(takewhile(_may_describe, words))
        telling = _is_telling(name.split()[0]) and not _NOT_NAMES.fullmatch(name)
        if telling and words and all(map(_may_describe, words)) and words[-1] not in _NOT_KINDS:
            found.append((name, words[-1]))
    return found


def _may_describe(word: str) -> bool:
    """It is no function word, and does not look like a verb."""
    verb = word.endswith(("ed", "ing")) or (word.endswith("s") and not word.endswith("ss"))
    return _is_telling(word) and not verb and word not in _IRREGULAR_VERBS


def names_in(content: str) -> list[str]:
    return [name for name in re.findall(_NAME, content[:_READ_CHARACTERS]) if _is_telling(name)]


def entity_key(name: str) -> str:
    return _DECORATION.sub("", " ".join(terms.fold_case(name).split()))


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


@lru_cache(maxsize=16_384)
def _is_telling(word: str) -> bool:
    return not terms.is_filler(word.lower()) and word.lower() not in _TIME_WORDS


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
    telling = [*compress(count(), map(_is_telling, words))]
    if not telling:
        return source
    names = [index for index in telling if words[index][0].isupper()]
    # "The dog chased Rex" is about the dog, and "My dog Rex" about Rex.
    described = telling[0] == 1 and re.fullmatch(_DETERMINER, f"{words[0]} ") and 2 not in names
    start = end = telling[0] if described or not names else names[0]
    while end in names and end + 1 in names and words[end].isalpha():
        end += 1
    return re.sub(r"['’]s$", "", " ".join(words[start : end + 1]))
