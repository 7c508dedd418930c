"""The keywords of a text, as 64-bit codes.

Letter case and accents are dropped, English words are stemmed, and function words are left out.
A joined token such as `ERR-4711`, `getUser` or a path counts both whole and in parts. Scripts
without spaces count by single characters and pairs. Snapshots store these codes, so a change here
needs a new `FOLD_VERSION`.
"""

import re
import unicodedata
from array import array
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import Stemmer
from numpy.typing import NDArray

from reverie.protocol.ids import code_of
from reverie_engine.text import changes

STOP_WORDS = frozenset(
    """
    a an the this that these those some any each every all both either neither such own same other
    i me my mine myself we us our ours ourselves you your yours yourself yourselves he him his
    himself she her hers herself it its itself they them their theirs themselves
    what which who whom whose when where why how
    am is are was were be been being have has had having do does did doing
    will would shall should can could might must
    and or but nor so if then than because as while until though although whether
    of at by for with about against between into through during before after above below to from
    up down in out on off over under again further once here there
    no not only too very just also more most
    s t d m ll re ve don doesn didn isn aren wasn weren hasn haven hadn couldn wouldn shouldn
    """.split()  # noqa: SIM905
)

# What people say to keep a talk going.
_FILLER = re.compile(
    r"(?:h+[ae]+)+h*|lo+l+|lmao|omg|wo+w+|o+h+|a+h+|a+w+|h+m+|u+[mh]+|oof|ouch|oops|yay+|he+y+|hi+"
    r"|hello|bye|goodbye|ye+[sp]+|yea+h*|yup|nope|nah|ok(?:ay)?|k|sure|alright|right|true|exactly"
    r"|agreed?|indeed|definitely|absolutely|totally|really|well|guess|please|sorry|welcome|cheers"
    r"|thanks?|thx|ty|nice|cool|great|good|fine|awesome|amazing|cute|sounds?|way|u|ur|r|im|ya"
)

# Traits of a text travel among its codes as these small numbers, so finding them costs nothing.
FIRST_PERSON, TELLS_TIME, HAS_QUESTION, SUBSTANCE = 1, 2, 4, 8
_TRAIT_LIMIT = 256
_TRAIT_PATTERNS = {
    FIRST_PERSON: re.compile(r"\b(i|im|ive|me|my|we|our)\b"),
    TELLS_TIME: re.compile(
        r"\b(yesterday|today|tonight|tomorrow|ago|recently|(week|weekend|month|year)s?|spring|summer"
        r"|autumn|winter|(mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|april|june"
        r"|july|august|september|october|november|december|(19|20)\d\d)\b"
    ),
    HAS_QUESTION: re.compile("[?？؟]"),
} | changes.TRAITS

_ACCENTS = re.compile("[\u0300-\u036f]")
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\U00020000-\U0003134f]+)"
)
# Indic vowel signs are marks, which \w leaves out.
_WORD = re.compile(r"(?:[^\W_]|[\u0900-\u0963\u0966-\u0dff])+")
_JOINED = re.compile(r"[^\W_]+(?:[-./@:_\\+#]+[^\W_]+)*(?:\+\+|#)?")
_CAMEL_CASE = re.compile(r"\b(?=\w{0,60}?(?:[a-z][A-Z]|[A-Z]{2}[a-z]{2}))\w{3,80}\b", re.ASCII)
_HUMP = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[a-z]+")
_SENTENCE = re.compile(
    r"(?=[^\s.!?。！？])(?:\b(?:Dr|Mrs?|Ms|St|[ap]\.m|e\.g|i\.e)\.|[^\n.!?。！？]|[.!?](?=[^\s.!?]))*+"
    r"[.!?。！？]*"
)
_ADDRESSEE = re.compile(
    r", [A-Z][a-z]+(?=[.!?]*$|[.!?] )|^(?:Hi|Hey|Hello|Thanks),? [A-Z][a-z]+\b[,!]?"
)
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i"})
_CACHED_TOKENS = 200_000

_stem = Stemmer.Stemmer("english", 0).stemWord


def fold_case(text: str) -> str:
    """The text in lower case and without accents."""
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


def is_filler(word: str) -> bool:
    """Whether a word in lower case carries no information by itself."""
    return word in STOP_WORDS or (len(word) < 24 and _FILLER.fullmatch(word) is not None)


def sentences(text: str) -> Iterator[tuple[int, int]]:
    """Where each sentence starts and ends."""
    return (match.span() for match in _SENTENCE.finditer(text))


def after_speaker(text: str, source: str | None) -> int:
    """Where the words begin in a turn that is written as `Ada: words`."""
    return len(source) + 1 if source and text.startswith(f"{source}:") else 0


def keywords(text: str) -> Iterator[str]:
    for index, run in enumerate(_UNSPACED.split(fold_case(text))):
        if index % 2:
            yield from run
            yield from map(str.__add__, run, run[1:])
            continue
        yield from (_stem(word) for word in _WORD.findall(run) if word not in STOP_WORDS)
        yield from (joined for joined in _JOINED.findall(run) if not joined.isalnum())
    for name in _CAMEL_CASE.findall(text):
        parts = (part.lower() for part in _HUMP.findall(name))
        yield from (_stem(part) for part in parts if part not in STOP_WORDS)


class _Codes(dict[str, bytes]):
    """Each space-separated token's codes. Most tokens recur, so indexing is mostly lookups."""

    def __missing__(self, token: str) -> bytes:
        lower = token.lower()
        traits = [trait for trait, pattern in _TRAIT_PATTERNS.items() if pattern.search(lower)]
        words = list(keywords(token))
        # "Ada:" only says who is speaking.
        if words and token[-1] != ":" and not all(map(is_filler, _WORD.findall(lower))):
            traits.append(SUBSTANCE)
        codes = array("q", [*map(code_of, words), *traits]).tobytes()
        if len(self) >= _CACHED_TOKENS:
            self.clear()
        if len(token) <= 32:
            self[token] = codes
        return codes


_codes_of = _Codes().__getitem__


_PLEASANTRIES = frozenset(
    keywords(
        """
        morning afternoon evening night day weekend later soon care luck lot much million help
        helpful appreciate worries problem pleasure meet see talk chat glad hear got understood
        perfect excellent wonderful lovely brilliant fantastic congrats congratulations hope going
        doing everyone makes sense anytime take today long time proud happy kind words support wait
        means let know need anything always encouragement noted
        """
    )
)


def substance(text: str) -> list[str]:
    """The text's keywords, less those that only keep a talk going or say whom it is for."""
    words = _WORD.findall(fold_case(_ADDRESSEE.sub("", text)))
    return [stem for word in words for stem in _substance_of(word)]


@lru_cache(maxsize=32_768)
def _substance_of(word: str) -> tuple[str, ...]:
    stems = () if is_filler(word) else keywords(word)
    return tuple(stem for stem in stems if stem not in _PLEASANTRIES)


def without_addressee(sentence: str) -> str:
    return _ADDRESSEE.sub("", sentence)


def packed_terms(text: str) -> bytes:
    """The code of each keyword in order, and of the text's traits, as native int64."""
    return b"".join(map(_codes_of, text.split()))


def is_trait(codes: NDArray[np.int64]) -> NDArray[np.bool_]:
    return codes.view(np.uint64) < _TRAIT_LIMIT


def terms_of(text: str) -> list[int]:
    """The code of each keyword, in order."""
    return [code for code in array("q", packed_terms(text)) if not 0 <= code < _TRAIT_LIMIT]


def tag_term(tag: str) -> int:
    """A code that no keyword has."""
    return code_of(f" tag {tag}")
