"""The verbs about the whole server, and a service's status."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from reverie.protocol.events import Time
from reverie.protocol.verb import AdminVerb, Request, Verb
from reverie.protocol.views import Page


class Moment(Request):
    at: Annotated[Time | None, Meta(description="a past moment")] = None


class Frame(Struct):
    at: datetime
    wavefronts: int
    phi: float
    energies: list[float]


class Timeline(Struct):
    frames: list[Frame]


NOT_RUNNING, NOT_ANSWERING, STARTING = "not running", "not answering", "starting"


class Rejection(Struct):
    agent: str
    seq: int
    stored_at: datetime
    kind: str
    reason: str


class Rejections(Struct):
    rejected: list[Rejection]
    cursor: str | None


class Agents(Struct):
    agents: list[str]
    counts: dict[str, int]
    cursor: str | None
    names: dict[str, str] = {}  # of those that were written to by a user's name


class SubstrateStatus(Struct):
    wavefronts: int
    absorbs: int
    clusters: int
    active_clusters: int
    contributors: int
    order: float
    entropy: float
    phi: float
    energies: list[float]
    rejected: int
    seq: int


Figures = dict[str, int | float | str]


class ServiceStatus(Struct):
    service: str
    ready: bool  # it serves, though perhaps with a problem
    problem: str | None = None
    figures: Figures = {}


class AdminVerbs:
    rejected = Verb(Page, Rejections, "List the agent's skipped events")
    all_rejected = AdminVerb(Page, Rejections, "List every skipped event")
    agents = AdminVerb(Page, Agents, "List the agents")
    substrate = AdminVerb(Moment, SubstrateStatus, "Measure the substrate", service="substrate")
    substrate_timeline = AdminVerb(Request, Timeline, "Chart the substrate", service="substrate")
    substrate_rejected = AdminVerb(Request, Rejections, "List what it skipped", service="substrate")
