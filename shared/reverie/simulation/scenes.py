"""Scenes in words. A journal keeps only which spans were quoted, and this renders them again."""

import re
from collections.abc import Sequence

from reverie import events, terms
from reverie.api.replies import Memory
from reverie.api.simulation import Fragment, Scene
from reverie.times import from_datetime

# A journal stores the index, so new forms go at the end. Each takes the earlier fragment first.
FORMS = (
    "In an imagined scene, {} leads straight to {}.",
    "In an imagined scene, {} and {} belong to the same day.",
    "In an imagined scene, {} turns out to be the reason for {}.",
    "In an imagined scene, {} comes round again, this time together with {}.",
)
_FRAGMENT_CHARACTERS = 200
_BEST_LENGTH = 9  # keywords
_CAPTION = re.compile(r"\s*\[")


def best_quotes(memory: Memory) -> list[events.Quote]:
    """The memory's sentences that say most, best first: statements, and not greetings."""
    text, offset = memory.content, terms.after_speaker(memory.content, memory.source)
    ranked = []
    for start, end in terms.sentences(text[offset:]):
        start, end = start + offset, end + offset
        if end - start > _FRAGMENT_CHARACTERS:
            limit = start + _FRAGMENT_CHARACTERS
            end = space if (space := text.rfind(" ", start, limit)) > start else limit
        sentence = text[start:end]
        substance = len(terms.terms_of(sentence)) - sum(
            terms.is_filler(word) and word not in terms.STOP_WORDS
            for word in re.findall(r"\w+", sentence.lower())
        )
        aside = sentence.endswith("?") or _CAPTION.match(sentence) is not None
        ranked.append((aside, -min(substance, _BEST_LENGTH), start, start + len(sentence.rstrip())))
    ts = from_datetime(memory.ts)
    spans = [span[2:] for span in sorted(ranked)] or [(0, min(len(text), _FRAGMENT_CHARACTERS))]
    return [events.Quote(memory.memory_id, ts, start, end) for start, end in spans]


def cited(memory: Memory, quote: events.Quote) -> str:
    speaker = f"{memory.source}, " if memory.source else ""
    day = f"{memory.occurred_at.day} {memory.occurred_at:%b %Y}"
    return f"“{memory.content[quote.start : quote.end]}” ({speaker}{day}, {memory.memory_id})"


def rendered(record: events.SceneRecord, sources: Sequence[Memory]) -> Scene:
    """The scene, given the version of each memory that it quotes."""
    pairs = list(zip(sources, record.quotes, strict=True))
    first, *rest = (cited(memory, quote) for memory, quote in pairs)
    return Scene(
        content=FORMS[record.form % len(FORMS)].format(first, " and ".join(rest)),
        derived_from=list(dict.fromkeys(quote.memory_id for quote in record.quotes)),
        outcome=record.outcome,
        memory_id=record.memory_id,
        fragments=[
            Fragment(q.memory_id, m.content[q.start : q.end], q.start, q.end) for m, q in pairs
        ],
        similarity=record.similarity,
        free_energy=record.free_energy,
    )
