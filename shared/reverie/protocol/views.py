"""What every read takes and gives: the view, its filters, and a memory."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

from reverie.protocol.errors import InvalidInput
from reverie.protocol.events import Id, Ids, Time
from reverie.protocol.verb import Request

MAX_QUERY_BYTES = 8 * 1024
MAX_K = 200

LogPosition = Annotated[int, Meta(ge=0, lt=2**63 - 1)]
Limit = Annotated[int, Meta(ge=1, le=10_000, description="the most rows to return")]
_Cosine = Annotated[float, Meta(ge=-1, le=1)]
MinSimilarity = Annotated[_Cosine | None, Meta(description="leave out results below this")]
Also = Annotated[list[Id], Meta(max_length=16, description="agents that share, to search too")]
Cursor = Annotated[Id | None, Meta(description="from the previous page")]


def check_query(text: str, field: str) -> None:
    if text.isspace():
        raise InvalidInput(f"{field} is empty")
    if len(text.encode()) > MAX_QUERY_BYTES:
        raise InvalidInput(f"{field} is longer than {MAX_QUERY_BYTES // 1024} KiB")


class Filters(Request, kw_only=True):
    since: Annotated[Time | None, Meta(description="occurred at or after")] = None
    until: Annotated[Time | None, Meta(description="occurred at or before")] = None
    source: Annotated[Id | None, Meta(description="said by")] = None
    conversation: Annotated[Id | int | None, Meta(description="in this thread")] = None
    tags: Annotated[Ids | None, Meta(description="has all of these")] = None
    where: Annotated[dict[str, Any] | None, Meta(description="a condition on metadata")] = None


class ReadRequest(Filters, kw_only=True):
    as_of: Annotated[Time | None, Meta(description="the past, by the events' ts")] = None
    known_at: Annotated[Time | None, Meta(description="the past, by the log's own time")] = None
    as_of_seq: Annotated[LogPosition | None, Meta(description="the past, by log position")] = None
    at: Annotated[Time | None, Meta(description="the clock for age, expiry and dates")] = None
    after_seq: Annotated[LogPosition | None, Meta(description="wait for vectors up to here")] = None
    include_synthetic: Annotated[bool | None, Meta(description="admit dreams and scenarios")] = None
    allow_future: Annotated[
        bool | None, Meta(description="false leaves out what is upcoming; true admits dreams too")
    ] = None
    timezone: Annotated[Id | None, Meta(description="for dates, such as Europe/Lisbon")] = None
    include_faded: Annotated[bool, Meta(description="recall old trivia too")] = False


def view_fields(request: ReadRequest) -> dict[str, Any]:
    """The request's view fields, to pass on in another request."""
    return {name: getattr(request, name) for name in ReadRequest.__struct_fields__}


class Page(Request, kw_only=True):
    limit: Limit = 1000
    cursor: Cursor = None


Rerank = Annotated[bool, Meta(description="have a cross-encoder read the best 30; slower")]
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
    superseded_by: str | None = None  # the id of its successor in this view


class Viewpoint(Struct):
    """Sent back as `as_of_seq` and `at`, these repeat a read."""

    seq: int
    at: datetime


def as_query(text: str) -> str:
    """Any text within a query's limit. Of a long one that is both ends, where people ask."""
    data, half = text.strip().encode(errors="replace"), MAX_QUERY_BYTES // 2 - 1
    if len(data) > MAX_QUERY_BYTES:
        data = data[:half] + b" " + data[-half:]
    return data.decode(errors="ignore")
