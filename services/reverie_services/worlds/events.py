"""The events on WORLDS_EVENTS: a rule's promotion, and a decision on it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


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
