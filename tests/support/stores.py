"""An HRM with the real model's vectors, and recall on it."""

import json
from functools import cache

from notes import NOTES, model
from reverie.protocol.reads import Recall
from reverie.protocol.times import parse_time
from reverie_engine.embedding import chunks
from reverie_engine.embedding.vectors import quantise
from reverie_engine.hrm.fold import fold
from reverie_engine.hrm.tables import Hrm
from reverie_engine.messages import Message
from reverie_engine.reading.recall import PreparedRecall
from reverie_engine.reading.views import view_of

NOW = parse_time("2026-06-17T12:00Z", "")  # a Wednesday
BACKGROUND = [{"content": text, "ts": "2026-01-01"} for text, _ in NOTES]


@cache
def vectors_of(text):
    return [quantise(row) for row in model().embed(chunks.split(text, 384))]


def store(memories):
    """An HRM in which each memory's id is its index."""
    hrm = Hrm("ada", model().space)
    for row, memory in enumerate(memories):
        data = json.dumps({"memory_id": str(row)} | memory).encode()
        fold(hrm, "remember", Message(row + 1, NOW * 1000, "", data))
        if not hrm.passages.has(row):
            hrm.passages.attach({row: vectors_of(memory["content"])})
    return hrm


def search(hrm, query, **fields):
    request = Recall(query, **fields)
    return PreparedRecall(view_of(hrm, request, NOW), request)


def recall(hrm, query, **fields):
    return search(hrm, query, **fields).finish(model().embed_query(query), 1 << 20).results


def order(hrm, query, **fields):
    return [int(hit.memory_id) for hit in recall(hrm, query, **fields)]
