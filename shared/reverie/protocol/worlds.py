"""Requests and replies of Worlds."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from reverie.protocol.events import EventId, Id, Time
from reverie.protocol.verb import AdminVerb, Request, Verb
from reverie.protocol.views import Degraded, Page

RuleStatus = Literal["candidate", "contested", "approved", "dismissed"]
Outcome = Literal["evidence", "pooled", "discarded", "withdrawn", "ending", "set_aside"]


class Rules(Page):
    status: RuleStatus | None = None
    as_of: Annotated[
        Time | None, Meta(description="count only the decisions and evidence by then")
    ] = None


class Rule(Struct):
    rule_id: str
    statement: str
    status: RuleStatus
    evidence: list[str]  # first the memory that the statement is taken from
    against: list[str]
    support: int  # independent observations
    decided_at: datetime | None
    basis: Literal["repetition", "instruction"] = "repetition"
    worded_by: str | None = None  # the extracted memory that is its statement, if a model wrote it


class RuleList(Struct):
    rules: list[Rule]
    cursor: str | None
    waiting: int = 0  # weaker candidates, which come up as these are decided
    degraded: Degraded = []


class Observations(Page):
    status: Annotated[Outcome | None, Meta(description="default: pooled and evidence")] = None


class Observation(Struct):
    memory_id: str | None
    status: Outcome
    reason: str | None
    content: str | None
    source: str | None
    conversation: str | None
    occurred_at: datetime | None
    event_id: str
    t3_seq: int
    stored_at: datetime


class ObservationList(Struct):
    observations: list[Observation]
    cursor: str | None


class Decide(Request):
    rule_id: Id
    status: Literal["approved", "dismissed"]
    event_id: EventId = None


class Decided(Struct):
    rule: Rule


class Synced(Struct):
    t3_seq: int


class WorldsVerbs:
    rules = Verb(Rules, RuleList, "List rules and candidates", service="worlds")
    observations = Verb(Observations, ObservationList, "List observations", service="worlds")
    decide = Verb(Decide, Decided, "Approve or dismiss a rule", "write", "worlds")
    approved_rules = Verb(Rules, RuleList, "List rules without waiting", "internal", "worlds")
    sync_worlds = AdminVerb(Request, Synced, "Drop what is erased", "internal", "worlds")
