"""What kind of thing an English text says, by linear probes on its words and its vector.

`make fit` writes the weights, from invented stories. The models in `FAMILIES` have weights for
their vectors. With another, the words alone decide.
"""

import re
from functools import cache
from importlib import resources
from itertools import islice, pairwise

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from reverie.protocol.vectors import Space
from reverie_engine.text import terms

Floats = NDArray[np.float32]

FAMILIES = ("all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2")
_DIMENSIONS = 384
SHORT_CHARACTERS = 300  # a longer text is judged by one sentence
_SENTENCES = 12
_CHATTER = -1.5
_TOKEN = re.compile(r"[\w']+|[?!]")
DIETS = (
    "allergic allergy allergies intolerant intolerance vegan vegetarian pescatarian coeliac celiac "
    "halal kosher teetotal"
)
_ORDERS = {"keep", "use", "avoid", "stick", "answer", "reply", "address", "stay", "leave", "skip"}
# Words that stand for each other, so that a rare one shares the weight of the common ones.
_CLASSES = {
    "refusal": "never ever won't refuse refuses",
    "routine": "always every each usual usually whenever habit ritual routine invariably daily "
    "weekly mondays tuesdays wednesdays thursdays fridays saturdays sundays mornings evenings "
    "nights weekends weekdays weeknights",
    "wish": "prefer prefers preference rather insist insists want wants likes favour favours best",
    "aversion": "hate hates dislike dislikes avoid avoids detest detests loathe loathes aversion "
    "abide terrified afraid scared phobia uncomfortable",
    "diet": DIETS,
    "duty": "must rule policy forbidden banned require requires required mandatory allowed should "
    "need needs",
    "negation": "don't dont doesn't cannot can't not nothing nobody no",
    "limit": "only strictly exclusively",
    "any": "any anything anyone anywhere",
    "moment": "today tonight tomorrow yesterday last next this once",
    "doubt": "might maybe perhaps wonder wonders wondered wondering whether hypothetically toying "
    "someday considering tempted daydream daydreams thinking thought idea",
    "you": "you your",
}
_CLASS_OF = {word: f"<{name}>" for name, words in _CLASSES.items() for word in words.split()}
_INSTRUCTING = {"<refusal>", "<wish>", "<aversion>", "<diet>", "<duty>", "<negation>", "<limit>"}


class Kinds(Struct, frozen=True):
    """The log of the odds that a text is each of these."""

    standing: float  # a preference, instruction, constraint or habit
    lasting: float  # that, or a fact that holds for a while; and not an event or a request
    chatter: float  # a courtesy, a platitude or small talk
    span: tuple[int, int]  # of the part that was judged


class Weights(Struct):
    """Each list has a number for each of the three kinds."""

    bias: list[float]
    features: dict[str, list[float]]
    axes: list[list[float]] = []
    change: list[int] = []  # the direction along which a text announces a change


def features_of(text: str) -> set[str]:
    words = _TOKEN.findall(text.lower().replace("’", "'"))
    found = {*words, *map(" ".join, pairwise(["^", *words]))}
    found.update(filter(None, map(_CLASS_OF.get, words)))
    if words and words[0] in _ORDERS:
        found.add("<order>")
    return found | {"<past>" for word in words if word.endswith("ed")}


def kinds_of(text: str, vector: Floats | None, space: Space, start: int = 0) -> Kinds:
    """Of the text from `start` on. The vector has length 1."""
    span = (start, len(text))
    if len(text) - start > SHORT_CHARACTERS:
        sentences = islice(terms.sentences(text[start : start + 4000]), _SENTENCES)
        spans = [(start + a, start + min(b, a + SHORT_CHARACTERS)) for a, b in sentences]
        span = max(spans, key=lambda own: by_words(text[slice(*own)]), default=span)
    family = family_of(space)
    if vector is None or family is None:
        odds = _odds(text[slice(*span)], "words")
    else:
        odds = _odds(text[slice(*span)], family) + axes(space) @ vector
    return Kinds(float(odds[0]), float(odds[1]), float(odds[2]), span)


def by_words(sentence: str) -> float:
    """The log of the odds that it is a standing one, for choosing among a text's sentences."""
    return float(_odds(sentence, "words")[0])


def knows_words_of(text: str) -> bool:
    """If not, as in another language, a verdict by words alone is only the probes' bias."""
    words, known = _TOKEN.findall(text.lower()), _weights()["words"].features
    return 3 * sum(word in known for word in words) > len(words)


def is_telling(text: str, kinds: Kinds) -> bool:
    """Whether it states something, and is neither small talk nor only a question."""
    stated = (text[start:end] for start, end in islice(terms.sentences(text), _SENTENCES))
    words = sum(len(terms.substance(one)) for one in stated if not one.rstrip().endswith("?"))
    # An order can be terse: "no calls after six".
    enough = words >= (1 if kinds.standing > 0 else 2)
    return enough and kinds.chatter < (0 if kinds.standing > 1 else _CHATTER)


def instructs(text: str) -> bool:
    """Whether a standing text says what is wanted or ruled out, and not only what is usual."""
    found = features_of(text)
    ordering = {"please", "^ always", "<order>", "i like", "i love", "loves"}
    return not found.isdisjoint(_INSTRUCTING | ordering)


def name_of(model: str) -> str:
    """Whoever exported it, and wherever it lies."""
    return model.rstrip("/").rpartition("/")[2]


@cache
def family_of(space: Space) -> str | None:
    name = name_of(space.model)
    return name if name in FAMILIES and space.dimensions == _DIMENSIONS else None


@cache
def axes(space: Space) -> Floats:
    """The vectors' part in each of the three kinds; zero for a model that has no weights."""
    if (family := family_of(space)) is None:
        return np.zeros((3, space.dimensions), np.float32)
    return np.array(_weights()[family].axes, np.float32)


@cache
def change_axis(space: Space) -> Floats:
    """The direction of texts that announce a change, or zero likewise."""
    if (family := family_of(space)) is None:
        return np.zeros(space.dimensions, np.float32)
    axis = np.array(_weights()[family].change, np.float32)
    axis /= np.sqrt(axis @ axis)
    return axis


def _odds(text: str, variant: str) -> NDArray[np.float64]:
    weights = _weights()[variant]
    known = filter(None, map(weights.features.get, sorted(features_of(text))))
    return np.array([sum(column) for column in zip(weights.bias, *known, strict=True)])


@cache
def _weights() -> dict[str, Weights]:
    data = resources.files(__package__).joinpath("probes.json").read_bytes()
    return msgspec.json.decode(data, type=dict[str, Weights])
