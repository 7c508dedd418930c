"""What each verb takes. Unlike an event, a request with an unknown field is an error."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Raw, Struct

from reverie import events, times
from reverie.errors import InvalidInput
from reverie.events import EventId, Id, Ids, Text, Time
from reverie.ids import derived_id

MAX_QUERY_BYTES = 8 * 1024
MAX_K = 200
MAX_BATCH = 10_000

Sequence = Annotated[int, Meta(ge=0, lt=2**63 - 1)]
Limit = Annotated[int, Meta(ge=1, le=10_000, description="the most rows to return")]
Cursor = Annotated[Id | None, Meta(description="from the previous page")]


def check_query(text: str, field: str) -> None:
    if text.isspace():
        raise InvalidInput(f"{field} is empty")
    if len(text.encode()) > MAX_QUERY_BYTES:
        raise InvalidInput(f"{field} is longer than {MAX_QUERY_BYTES // 1024} KiB")


class Request(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    def check(self) -> None:
        """Raises `InvalidInput` for what the field types cannot express."""


class Filters(Request, kw_only=True):
    since: Annotated[Time | None, Meta(description="occurred at or after")] = None
    until: Annotated[Time | None, Meta(description="occurred at or before")] = None
    source: Annotated[Id | None, Meta(description="said by")] = None
    conversation: Annotated[Id | int | None, Meta(description="in this thread")] = None
    tags: Annotated[Ids | None, Meta(description="has all of these")] = None
    where: Annotated[dict[str, Any] | None, Meta(description="a condition on metadata")] = None


class View(Filters, kw_only=True):
    as_of: Annotated[Time | None, Meta(description="the past, by the events' ts")] = None
    known_at: Annotated[Time | None, Meta(description="the past, by the log's own time")] = None
    as_of_seq: Annotated[Sequence | None, Meta(description="the past, by log position")] = None
    at: Annotated[Time | None, Meta(description="the clock for age, expiry and dates")] = None
    after_seq: Annotated[Sequence | None, Meta(description="wait for vectors up to here")] = None
    include_synthetic: Annotated[bool | None, Meta(description="admit dreams and scenarios")] = None
    allow_future: Annotated[bool, Meta(description="admit what lies after the clock")] = False
    include_faded: Annotated[bool, Meta(description="recall old trivia too")] = False


def view_of(request: View) -> dict[str, Any]:
    """The request's view fields, to pass on in another request."""
    return {name: getattr(request, name) for name in View.__struct_fields__}


def _fix_expiry(write: events.Attributes) -> None:
    """`7d` is that long from now. The log gets the moment, so that the fold needs no clock."""
    seconds = times.duration(write.expires_at) if isinstance(write.expires_at, str) else None
    if seconds is not None:
        write.expires_at = times.format_time(times.now() + round(seconds * times.SECOND))


class Remember(events.Remember, forbid_unknown_fields=True):
    def __post_init__(self) -> None:
        _fix_expiry(self)


class Revise(events.Revise, forbid_unknown_fields=True):
    def __post_init__(self) -> None:
        _fix_expiry(self)


class RememberMany(Request):
    memories: Annotated[list[Remember], Meta(max_length=MAX_BATCH)]
    event_id: EventId = None
    dry_run: Annotated[bool, Meta(description="check them, and store nothing")] = False
    offset: Annotated[Sequence, Meta(description="the first one's index in a longer list")] = 0

    def check(self) -> None:
        for index, memory in enumerate(self.memories):
            try:
                memory.check()
            except InvalidInput as error:
                raise InvalidInput(f"{self.label(index)}: {error}") from None

    def label(self, index: int) -> str:
        return f"memories[{self.offset + index}]"

    def name_events(self) -> None:
        for index, memory in enumerate(self.memories):
            name_event(memory, self.event_id, index)


def name_event(event: events.Event, request_id: str | None, index: int) -> None:
    """Gives an event that has no `event_id` one that follows from its request's."""
    if request_id and not event.event_id:
        event.event_id = derived_id(f"{request_id}/{index}")


class Append(Request):
    """Events of any kind, each with a `kind` field. Each is accepted or rejected on its own."""

    events: Annotated[list[Raw], Meta(max_length=1000)]
    event_id: EventId = None


class Selection(Filters):
    """The memories to end: one by id, those that pass the filters, or all."""

    # Read as absent, a variable that was never set would widen what is ended.
    NEVER_EMPTY: ClassVar = (*Filters.__struct_fields__, "memory_id", "all", "dry_run")

    memory_id: Id | None = None
    all: Annotated[bool, Meta(description="every memory of the agent")] = False
    dry_run: Annotated[bool, Meta(description="count, and change nothing")] = False
    event_id: EventId = None
    ts: Annotated[Time | None, Meta(description="when it happened; may be backdated")] = None

    def check(self) -> None:
        if self.tags == [] or self.where == {}:
            raise InvalidInput("an empty filter would match everything; say all: true to mean that")
        for name, bound in (("since", self.since), ("until", self.until)):
            if bound is not None and events.moment_of(bound, name) is None:
                raise InvalidInput(f"{name} is empty; give it a value, or leave it out")
        filtered = any(getattr(self, name) is not None for name in Filters.__struct_fields__)
        if (self.memory_id is not None) + filtered + self.all != 1:
            raise InvalidInput("give exactly one of: a memory_id, filters, or all: true")
        events.moment_of(self.ts, "ts")


class Recall(View):
    query: Text
    k: Annotated[int, Meta(ge=1, le=MAX_K, description="the most results")] = 10
    explain: Annotated[bool, Meta(description="give each signal's share of the score")] = False
    recency: Annotated[
        float, Meta(ge=0, le=100, description="λ, how much age counts; 0 turns it off")
    ] = 1.0
    harmonic: Annotated[
        float, Meta(ge=0, le=1, description="ρ, the pull of the same hour, weekday and season")
    ] = 0.0
    min_similarity: Annotated[
        Annotated[float, Meta(ge=-1, le=1)] | None, Meta(description="drop results below this")
    ] = None

    def check(self) -> None:
        check_query(self.query, "query")


class Get(View):
    memory_id: Id


class History(View):
    memory_id: Id
    cursor: Cursor = None


class List(View):
    limit: Limit = 100
    cursor: Cursor = None
    order: Annotated[
        Literal["newest", "created"], Meta(description="by occurred_at, or as first stored")
    ] = "newest"


class Diff(View):
    """Here `since` and `until` bound the events' `ts`."""

    limit: Limit = 10_000
    cursor: Cursor = None


class Moment(Request):
    at: Annotated[Time | None, Meta(description="a past moment")] = None


class Page(Request, kw_only=True):
    limit: Limit = 1000
    cursor: Cursor = None
