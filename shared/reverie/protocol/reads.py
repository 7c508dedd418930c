"""The verbs that read memories, which a `.hrm` file can answer too."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from reverie.protocol import views
from reverie.protocol.events import Id, Text
from reverie.protocol.verb import ReadVerb
from reverie.protocol.views import (
    Cursor,
    Degraded,
    Limit,
    LogPosition,
    Memory,
    ReadRequest,
    Viewpoint,
)

Context = Annotated[int, Meta(ge=0, le=5, description="so many turns before and after each memory")]


class Recall(ReadRequest):
    query: Text
    k: Annotated[int, Meta(ge=1, le=views.MAX_K, description="the most results")] = 10
    explain: Annotated[bool, Meta(description="give each signal's share of the score")] = False
    recency: Annotated[
        float, Meta(ge=0, le=100, description="λ, how much age counts; 0 turns it off")
    ] = 1.0
    harmonic: Annotated[
        float, Meta(ge=0, le=1, description="ρ, the pull of the same hour, weekday and season")
    ] = 0.0
    min_similarity: views.MinSimilarity = None
    also: views.Also = []
    context: Context = 0
    rerank: views.Rerank = False

    def check(self) -> None:
        views.check_query(self.query, "query")


class Get(ReadRequest):
    memory_id: Id
    context: Context = 0


class History(ReadRequest):
    memory_id: Id
    cursor: Cursor = None


class List(ReadRequest):
    limit: Limit = 100
    cursor: Cursor = None
    order: Annotated[
        Literal["newest", "created"], Meta(description="by occurred_at, or as first stored")
    ] = "newest"


class Diff(ReadRequest):
    """Here `since` and `until` bound the events' `ts`."""

    limit: Limit = 10_000
    cursor: Cursor = None
    since_seq: Annotated[LogPosition | None, Meta(description="after this log position")] = None
    until_seq: Annotated[LogPosition | None, Meta(description="up to this one")] = None
    order: Annotated[
        Literal["created", "newest"], Meta(description="as first stored, or the last change first")
    ] = "created"


class InContext(Memory, kw_only=True):
    """With `context`, the turns around it in its conversation, each list oldest first."""

    before: list[Memory] = []
    after: list[Memory] = []


class Hit(InContext, kw_only=True):
    score: float
    similarity: float | None  # None while the memory has no vector
    explain: dict[str, float] | None = None
    outdated_by: str | None = None  # a later hit that seems to outdate it: the ranking's guess
    repeats: int = 1  # how many memories it stands for
    extracted: list[str] = []  # what a language model distilled from it, where that matched
    agent: str | None = None  # whose it is, when `also` is given


class Version(Memory, kw_only=True):
    ended_at: datetime | None = None
    ended_by: str | None = None  # the kind of the event that ended it


class Revision(Memory, kw_only=True):
    before: Memory


class Recalled(Struct):
    """Also a sequence of its results, best first."""

    results: list[Hit]
    pending: int
    view: Viewpoint
    truncated: bool = False
    degraded: Degraded = []

    def __iter__(self) -> Iterator[Hit]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, index: int) -> Hit:
        return self.results[index]


class GetReply(Struct):
    memory: InContext
    view: Viewpoint


class Versions(Struct):
    versions: list[Version]
    cursor: str | None
    view: Viewpoint
    pruned: bool = False  # it had earlier versions, which retention has removed


class Listed(Struct):
    memories: list[Memory]
    cursor: str | None
    view: Viewpoint


class Changes(Struct):
    added: list[Memory]
    revised: list[Revision]
    forgotten: list[Memory]
    cursor: str | None
    view: Viewpoint
    expired: list[Memory] = []
    counts: dict[str, int] = {}  # of each kind, on all pages


class Stats(Struct):
    count: int
    synthetic: int
    pending: int
    rejected: int
    erasing: int
    seq: int
    digest: str
    view: Viewpoint
    unembedded: int = 0  # the model refused their texts


class ReadVerbs:
    recall = ReadVerb(Recall, Recalled, "Find the memories that best match a query")
    get = ReadVerb(Get, GetReply, "Read one memory")
    history = ReadVerb(History, Versions, "Read a memory's versions, oldest first")
    list = ReadVerb(List, Listed, "Page through memories, newest first")
    stats = ReadVerb(ReadRequest, Stats, "Count memories, and hash them into a digest")
    diff = ReadVerb(Diff, Changes, "Show what changed between two times or log positions")
