"""The verbs about the whole server, and a service's status."""

from datetime import datetime
from typing import Annotated, Literal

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


class RejectedPage(Page, kw_only=True):
    order: Annotated[Literal["oldest", "newest"], Meta(description="which come first")] = "oldest"
    payloads: Annotated[bool, Meta(description="give the start of each, 100 to a page")] = False

    def size(self) -> int:
        return min(self.limit, 100) if self.payloads else self.limit


class Rejection(Struct, omit_defaults=True):
    agent: str
    seq: int
    stored_at: datetime
    kind: str
    reason: str
    payload: str | None = None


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
    rejected = Verb(RejectedPage, Rejections, "List the agent's skipped events")
    all_rejected = AdminVerb(RejectedPage, Rejections, "List every skipped event")
    agents = AdminVerb(Page, Agents, "List the agents")
    substrate = AdminVerb(Moment, SubstrateStatus, "Measure the substrate", service="substrate")
    substrate_timeline = AdminVerb(Request, Timeline, "Chart the substrate", service="substrate")
    substrate_rejected = AdminVerb(
        RejectedPage, Rejections, "List its last skips", service="substrate"
    )
