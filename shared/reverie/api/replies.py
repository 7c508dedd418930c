"""What each verb gives back."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

Degraded = Annotated[list[str], Meta(description="why the answer may be incomplete")]


class Memory(Struct, kw_only=True):
    memory_id: str
    content: str
    importance: float
    arousal: float
    modality: str | None
    source: str | None
    conversation: str | None
    tags: list[str]
    metadata: dict[str, Any]
    occurred_at: datetime
    expires_at: datetime | None
    simulated: bool
    dreamed: bool
    derived_from: list[str]
    ts: datetime
    seq: int


class Hit(Memory, kw_only=True):
    score: float
    similarity: float | None  # None while the memory has no vector
    explain: dict[str, float] | None = None


class Version(Memory, kw_only=True):
    ended_at: datetime | None = None
    ended_by: str | None = None  # the kind of the event that ended it


class Revision(Memory, kw_only=True):
    before: Memory


class Viewpoint(Struct):
    """Sent back as `as_of_seq` and `at`, these repeat a read."""

    seq: int
    at: datetime


class Written(Struct, omit_defaults=True):
    memory_id: str
    seq: int
    queued: bool = False  # it waits in the client's spool, and has no `seq` yet


class WrittenMany(Struct, omit_defaults=True):
    memory_ids: list[str]
    seq: int
    queued: bool = False


class Appended(Struct):
    accepted: int
    duplicates: int
    rejected: dict[int, str]  # the reason, by index in the request
    seq: int


class Ended(Struct, omit_defaults=True):
    count: int
    seq: int
    queued: bool = False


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


class Found(Struct):
    memory: Memory
    view: Viewpoint


class Versions(Struct):
    versions: list[Version]
    cursor: str | None
    view: Viewpoint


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


class ErrorBody(Struct):
    code: str
    message: str


class Failure(Struct):
    error: ErrorBody
