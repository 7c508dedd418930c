"""The verbs that store and end memories."""

from typing import Annotated, Any, ClassVar

from msgspec import Meta, Raw, Struct

from reverie.protocol import events, times
from reverie.protocol.errors import InvalidInput
from reverie.protocol.events import EventId, Id, Time
from reverie.protocol.ids import derived_id
from reverie.protocol.messages import as_message, why_left_out
from reverie.protocol.reads import Hit
from reverie.protocol.verb import Request, Verb
from reverie.protocol.views import Filters, LogPosition

MAX_BATCH = 10_000


def _fix_expiry(write: events.Attributes) -> None:
    """`7d` is that long from now. The log gets the moment, so that the fold needs no clock."""
    seconds = times.duration(write.expires_at) if isinstance(write.expires_at, str) else None
    if seconds is not None:
        write.expires_at = times.format_time(times.now() + round(seconds * times.SECOND))


class Remember(events.RememberEvent, forbid_unknown_fields=True):
    similar: Annotated[
        int, Meta(ge=0, le=10, description="also list so many of the closest earlier memories")
    ] = 0

    def __post_init__(self) -> None:
        _fix_expiry(self)


class Revise(events.ReviseEvent, forbid_unknown_fields=True):
    def __post_init__(self) -> None:
        _fix_expiry(self)


class MemoryOrMessage(Remember):
    content: Annotated[str, Meta(description="the text")] = ""
    role: Annotated[Id | None, Meta(description="makes it a message of a chat")] = None

    @classmethod
    def adapted(cls, item: dict[str, Any]) -> dict[str, Any]:
        """A message may have its text in parts, and fields of its provider's own."""
        if (message := as_message(item)) is None:
            return item
        return {name: value for name, value in message.items() if name in cls.__struct_fields__}

    def check(self) -> None:
        if not (self.role and why_left_out(self.role, self.content)):
            super().check()
        if not (self.role or self.content):
            raise InvalidInput("content is missing")


class RememberMany(Request):
    memories: Annotated[list[MemoryOrMessage], Meta(max_length=MAX_BATCH)]
    event_id: EventId = None
    dry_run: Annotated[bool, Meta(description="check them, and store nothing")] = False
    offset: Annotated[LogPosition, Meta(description="the first one's index in a longer list")] = 0

    def check(self) -> None:
        for index, memory in enumerate(self.memories):
            try:
                memory.check()
                if memory.similar:
                    raise InvalidInput("similar is for a single remember")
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


class Supersede(events.SupersedeEvent, forbid_unknown_fields=True):
    pass


class Superseded(Struct):
    seq: int


class Written(Struct, omit_defaults=True):
    memory_id: str
    seq: int
    queued: bool = False  # it waits in the client's spool, and has no `seq` yet
    similar: list[Hit] = []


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


class EventIds(Request):
    event_ids: list[Id]


class Applied(Struct):
    applied: list[str]
    erased: list[str]  # of those


class WriteVerbs:
    remember = Verb(Remember, Written, "Store a memory", "write")
    remember_many = Verb(
        RememberMany, WrittenMany, "Store many memories, or a chat's messages", "write"
    )
    revise = Verb(Revise, Written, "Change some fields of a memory", "write")
    supersede = Verb(Supersede, Superseded, "Mark a memory as outdated by another", "write")
    forget = Verb(Selection, Ended, "End memories, and keep their past", "write")
    erase = Verb(Selection, Ended, "Remove memories from all time", "erase")
    append = Verb(Append, Appended, "Store events of mixed kinds", "write")
    applied = Verb(EventIds, Applied, "Tell which of these events the agent has had", "internal")
