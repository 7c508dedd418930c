"""Pairs of seeds that are alike in meaning and apart in time, and why they connect."""

import re
from collections import Counter
from itertools import combinations

import numpy as np

from reverie.protocol.simulation import Association, ShortRow
from reverie.protocol.views import Memory
from reverie_engine.embedding.vectors import dequantise
from reverie_engine.simulation.seeds import Mix, memory_fields
from reverie_engine.text import terms

MOST = 5
RELATED = (0.2, 0.95)  # cosines: below is chance, and above is the same thing said twice


def associate(mix: Mix) -> list[Association]:
    """Best first. Each starts from a spatial seed, and no memory is reached twice."""
    facts = [
        (row, seed, dequantise(row.vector))
        for row, seed in zip(mix.rows, mix.seeds, strict=True)
        if row.vector and not (row.simulated or row.dreamed)
    ]
    scored = []
    for one, other in combinations(facts, 2):
        if "spatial" not in one[1].sets:
            one, other = other, one
        (start, start_seed, start_vector), (end, _, end_vector) = one, other
        similarity = float(start_vector @ end_vector)
        if "spatial" in start_seed.sets and RELATED[0] <= similarity <= RELATED[1]:
            days = abs((start.occurred_at - end.occurred_at).total_seconds()) / 86_400
            together = start.conversation is not None and start.conversation == end.conversation
            remoteness = (0.2 if together else 1) + np.log1p(days)
            scored.append(
                (similarity * remoteness * start_seed.score, similarity, days, start, end)
            )
    words = {row.memory_id: _words(row) for row, _, _ in facts}
    spread = Counter(stem for own in words.values() for stem in own)
    found: list[Association] = []
    reached = set()
    for _, similarity, days, start, end in sorted(scored, key=lambda entry: -entry[0]):
        if end.memory_id not in reached and len(found) < MOST:
            reached.add(end.memory_id)
            own = words[start.memory_id]
            shared = sorted(own.keys() & words[end.memory_id].keys(), key=lambda s: (spread[s], s))
            why = _why([own[stem] for stem in shared[:3]], similarity, days)
            pair = [Memory(**memory_fields(row)) for row in (start, end)]
            found.append(Association(pair, why, similarity, days))
    return found


def _words(row: ShortRow) -> dict[str, str]:
    """The text's telling words, by stem."""
    text = row.content[terms.after_speaker(row.content, row.source) :]
    words = (word for word in re.findall(r"\w{3,}", text) if not terms.is_filler(word.lower()))
    return {stem: word for word in words for stem in terms.keywords(word)}


def _why(shared: list[str], similarity: float, days: float) -> str:
    link = f"Both mention {', '.join(shared)}" if shared else "They share no word, but are alike"
    gap = f"{days:,.0f} days apart" if days >= 1.5 else "from about the same time"
    return f"{link} (similarity {similarity:.2f}), {gap}."
