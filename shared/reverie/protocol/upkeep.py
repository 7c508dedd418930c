"""The verbs that undo mistakes, and that say what is kept and who may read it."""

from datetime import datetime
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from reverie.protocol.errors import InvalidInput
from reverie.protocol.events import MAX_READERS, EventId, Id, Position, Time, moment_of
from reverie.protocol.verb import Request, Verb
from reverie.protocol.writes import Written

DryRun = Annotated[bool, Meta(description="count, and change nothing")]


class Unforget(Request):
    memory_id: Id
    event_id: EventId = None


class Rollback(Request):
    NEVER_EMPTY: ClassVar = ("dry_run",)

    to: Annotated[Time | None, Meta(description="a time, by the log's clock")] = None
    to_seq: Annotated[Position | None, Meta(description="or a log position")] = None
    dry_run: DryRun = False
    event_id: EventId = None

    def check(self) -> None:
        if (moment_of(self.to, "to") is None) == (self.to_seq is None):
            raise InvalidInput("give exactly one of: to, to_seq")


class RolledBack(Struct):
    restored: int
    reverted: int
    removed: int
    seq: int
    to_seq: int  # the position that the present now equals
    undo_seq: int  # a rollback to this one undoes it


class Retention(Request):
    keep_history: Annotated[
        Id | None, Meta(description="how long what has ended stays: such as 90d, or forever")
    ] = None
    keep_memories: Annotated[
        Id | None, Meta(description="how long a memory stays after its newest version")
    ] = None
    event_id: EventId = None


class Policy(Struct):
    keep_history: str
    keep_memories: str
    prunable: int  # the versions that a prune would take now
    horizon: datetime | None  # the past before this has been pruned
    seq: int


class Prune(Request):
    NEVER_EMPTY: ClassVar = ("dry_run",)

    dry_run: DryRun = False
    event_id: EventId = None


class Pruned(Struct):
    count: int  # versions
    seq: int
    memories: int  # those that lost every version


class Share(Request):
    readers: Annotated[
        Annotated[list[Id], Meta(max_length=MAX_READERS)] | None,
        Meta(description="agent ids or *, in place of the list so far; leave it out to read that"),
    ] = None
    event_id: EventId = None


class Readers(Struct):
    readers: list[str]


class UpkeepVerbs:
    unforget = Verb(Unforget, Written, "Bring back a forgotten memory", "write")
    rollback = Verb(Rollback, RolledBack, "Make the present equal to an earlier state", "write")
    retention = Verb(Retention, Policy, "Set or read how long things are kept", "erase")
    prune = Verb(Prune, Pruned, "Remove what is older than the retention policy", "erase")
    share = Verb(Share, Readers, "Set or read which agents may search this one", "write")
