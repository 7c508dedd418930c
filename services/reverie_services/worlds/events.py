"""The events that Worlds reads and writes, in its own types: it shares none with recall."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from reverie.embedding.space import Vector
from reverie.events import Id, Time


class Pointer(Struct, kw_only=True):
    memory_id: Id
    producer: Any = None
    event_id: Id | None = None
    log_seq: int | None = None
    recorded_at: Time | None = None


class Written(Pointer, kw_only=True):
    content: str | None = None
    source: Id | None = None
    conversation: Id | int | None = None
    occurred_at: Time | None = None
    expires_at: Time | None = None
    simulated: bool = False
    dreamed: bool = False
    embedding_model: str | None = None
    vectors: list[Vector] = []


class Forgotten(Pointer, kw_only=True):
    memory_id: str = ""  # empty with `all`
    erased: bool = False
    all: bool = False


class Citation(Struct, array_like=True):
    """A sentence of one version of a memory."""

    memory_id: str
    version: str
    start: Annotated[int, Meta(ge=0, lt=2**62)]


class Promoted(Struct):
    rule_id: str
    evidence: list[Citation]


class Decision(Struct):
    rule_id: str
    status: Literal["approved", "dismissed"]
    event_id: str
