"""The events on `platform.t3_memory.*`: memories with their vectors, for services downstream.

Recall sets every field. Other producers may send little more than a memory's id, so the rest are
optional, and what no reader needs is not checked.
"""

from typing import Any

from msgspec import Struct

from reverie.protocol.events import Id, Time
from reverie.protocol.vectors import Vector

PRODUCER = "reverie.recall"  # which tells recall's own events from those of others


class MemoryPointer(Struct, kw_only=True, gc=False):
    event_type: Any = None
    producer: Any = None
    event_id: Id | None = None
    memory_id: Id
    workspace_id: Any = None
    recorded_at: Time | None = None
    log_seq: int | None = None


class MemoryWritten(MemoryPointer, kw_only=True):
    """Recall adds the memory's other attributes."""

    embedding_id: Any = None
    embedding_model: str | None = None
    embedding_revision: Any = None
    vectors: list[Vector] | None = None  # empty if the model refused the text
    content: str | None = None
    source: Id | None = None
    conversation: Id | int | None = None
    occurred_at: Time | None = None
    expires_at: Time | None = None
    simulated: bool = False
    dreamed: bool = False
    modality: Any = None
    derived_from: Any = None
    was_ts: Time | None = None  # of a restored version: when it was first recorded


class MemoryForgotten(MemoryPointer, kw_only=True):
    memory_id: str = ""  # empty with `all` or `pruned`
    erased: bool = False
    all: bool = False
    pruned: bool = False  # the end of a prune: old versions should not be kept
