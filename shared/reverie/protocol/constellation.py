"""Requests and replies behind the observatory."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from reverie.protocol.events import Id, Time
from reverie.protocol.verb import ReadVerb
from reverie.protocol.views import Cursor, ReadRequest, Viewpoint

MAX_NODES = 10_000


class Constellation(ReadRequest, kw_only=True):
    limit: Annotated[int, Meta(ge=0, le=MAX_NODES, description="sample down to this")] = MAX_NODES
    include: Annotated[list[Id], Meta(max_length=200, description="ids to keep in a sample")] = []
    cursor: Cursor = None
    activity_since: Annotated[Time | None, Meta(description="where its bars start")] = None
    activity_until: Annotated[Time | None, Meta(description="and end")] = None


class Node(Struct, gc=False):
    id: str
    label: str
    x: float
    y: float
    mass: float
    cluster: int
    synthetic: bool
    born: int  # the `ts` of its first version, in Unix seconds


class Edge(Struct):
    source: str
    target: str
    kind: Literal["link", "derived"]


class Cluster(Struct):
    id: int
    label: str
    x: float
    y: float
    size: int


class Activity(Struct):
    """Real events, by default over the agent's whole history, in equal spans of `ts`."""

    start: datetime
    end: datetime
    counts: list[int]


class ConstellationPage(Struct):
    source: str  # such as "ada @ 2026-05-15T14:00Z"
    total: int
    sampled: bool
    view: Viewpoint
    nodes: list[Node] = []
    links: list[Edge] = []
    clusters: list[Cluster] = []
    activity: Activity | None = None
    cursor: str | None = None


class ConstellationVerbs:
    constellation = ReadVerb(Constellation, ConstellationPage, "Lay memories out on a map")
