"""Scenes in words. A journal keeps only which spans were quoted, and this renders them again."""

import re
from collections.abc import Sequence
from itertools import islice

from reverie.protocol import events
from reverie.protocol.simulation import Fragment, Scene
from reverie.protocol.times import from_datetime
from reverie.protocol.views import Memory
from reverie_engine.text import terms

# A journal stores the index, so new forms go at the end. Each takes the earlier fragment first.
FORMS = (
    "In an imagined scene, {} leads straight to {}.",
    "In an imagined scene, {} and {} belong to the same day.",
    "In an imagined scene, {} turns out to be the reason for {}.",
    "In an imagined scene, {} comes round again, this time together with {}.",
)
_FRAGMENT_CHARACTERS = 200
_SENTENCES = 12
_LEAST_LENGTH, _BEST_LENGTH = 4, 9  # keywords
_CAPTION = re.compile(r"\s*\[")


def best_quote(memory: Memory) -> events.Quote:
    """The memory's sentence that says most: a statement, and not a greeting."""
    text, offset = memory.content, terms.after_speaker(memory.content, memory.source)
    ranked = []
    for start, end in islice(terms.sentences(text[offset:]), _SENTENCES):
        start, end = start + offset, end + offset
        if end - start > _FRAGMENT_CHARACTERS:
            limit = start + _FRAGMENT_CHARACTERS
            space = text.rfind(" ", start, limit)
            end = space if space > start else limit
        sentence = text[start:end]
        substance = len(terms.substance(sentence))
        aside = sentence.endswith("?") or _CAPTION.match(sentence) is not None
        ranked.append((aside, -min(substance, _BEST_LENGTH), start, start + len(sentence.rstrip())))
    ts = from_datetime(memory.ts)
    start, end = min(ranked)[2:] if ranked else (0, min(len(text), _FRAGMENT_CHARACTERS))
    return events.Quote(memory.memory_id, ts, start, end)


def says_something(memory: Memory) -> bool:
    quote = best_quote(memory)
    text = memory.content[quote.start : quote.end]
    return len(terms.substance(text)) >= _LEAST_LENGTH and not _CAPTION.match(text)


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
