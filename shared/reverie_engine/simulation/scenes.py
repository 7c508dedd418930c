"""Scenes in words. A journal keeps only which spans were quoted, and this renders them again."""

import re
from collections.abc import Sequence
from itertools import islice

from reverie.protocol import events
from reverie.protocol.simulation import Fragment, Scene
from reverie.protocol.times import from_datetime
from reverie.protocol.views import Memory
from reverie_engine.text import terms
from reverie_engine.text.topics import shared_topics

# A journal stores the index, so new forms go at the end. Each takes the earlier fragment first.
FORMS = (
    "In an imagined scene, {first} leads straight to {second}.",
    "In an imagined scene, {first} and {second} belong to the same day.",
    "In an imagined scene, {first} turns out to be the reason for {second}.",
    "In an imagined scene, {first} comes round again, this time together with {second}.",
    "An imagined question{about}: after {first}, and then {second}, what might come next?",
    "An imagined question{about}: could {first} and {second} be parts of one story?",
)
QUESTIONS = range(4, len(FORMS))  # a new scene is one of these, since they assert nothing
_FRAGMENT_CHARACTERS = 240
_SENTENCES = 12
_BEST_LENGTH = 9  # keywords
_CAPTION = re.compile(r"\s*\[")


def best_quote(memory: Memory, topic: str) -> events.Quote:
    """The memory's sentence on the topic that says most: a statement, and not a greeting."""
    wanted = set(terms.terms_of(topic))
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
        aside = aside or wanted.isdisjoint(terms.terms_of(sentence))
        ranked.append((aside, -min(substance, _BEST_LENGTH), start, start + len(sentence.rstrip())))
    ts = from_datetime(memory.ts)
    start, end = min(ranked)[2:] if ranked else (0, min(len(text), _FRAGMENT_CHARACTERS))
    return events.Quote(memory.memory_id, ts, start, end)


def cited(memory: Memory, quote: events.Quote) -> str:
    speaker = f"{memory.source}, " if memory.source else ""
    day = f"{memory.occurred_at.day} {memory.occurred_at:%b %Y}"
    return f"“{memory.content[quote.start : quote.end]}” ({speaker}{day}, {memory.memory_id})"


def rendered(record: events.SceneRecord, sources: Sequence[Memory]) -> Scene:
    """The scene, given the version of each memory that it quotes."""
    pairs = list(zip(sources, record.quotes, strict=True))
    first, *rest = (cited(memory, quote) for memory, quote in pairs)
    texts = [(memory.content[quote.start : quote.end], None) for memory, quote in pairs]
    about = "".join(f" about “{word}”" for word in shared_topics(texts[0], texts[-1])[:1])
    form = FORMS[record.form % len(FORMS)]
    return Scene(
        content=form.format(about=about, first=first, second=" and ".join(rest)),
        derived_from=list(dict.fromkeys(quote.memory_id for quote in record.quotes)),
        outcome=record.outcome,
        memory_id=record.memory_id,
        fragments=[
            Fragment(q.memory_id, m.content[q.start : q.end], q.start, q.end) for m, q in pairs
        ],
        similarity=record.similarity,
        free_energy=record.free_energy,
    )
