"""The events of the memory log, and their limits.

An event's kind is the last part of its subject. Unknown fields are ignored, so that producers can
add their own.
"""

from datetime import date
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from reverie.protocol.errors import InvalidInput
from reverie.protocol.times import format_time, parse_time

MAX_CONTENT_BYTES = 256 * 1024
MAX_METADATA_BYTES = 16 * 1024
MAX_METADATA_DEPTH = 8
MAX_TAGS = 64
MAX_DIMENSIONS = 8192
SELF_IMAGINATION = "self_imagination"  # the source of what an idle agent imagines

_CONTAINERS = (dict, list)

if TYPE_CHECKING:
    Time = str | float | date  # Python callers may pass dates, which travel as text.
else:
    Time = str | int | float

Id = Annotated[str, Meta(min_length=1, max_length=256)]
Ids = Annotated[list[Id], Meta(max_length=MAX_TAGS)]
Share = Annotated[float, Meta(ge=0, le=1)]
Text = Annotated[str, Meta(min_length=1)]
Embedding = Annotated[list[float], Meta(max_length=MAX_DIMENSIONS)]
Codes = Annotated[bytes, Meta(max_length=MAX_DIMENSIONS)]
EventId = Annotated[Id | None, Meta(description="applied once, ever, so a retry is safe")]
BasisSeq = Annotated[
    int | None, Meta(description="the view.seq that it was derived from; a later erase voids it")
]


@lru_cache(maxsize=64, typed=True)  # a time is read when it is checked, and again when it is used
def moment_of(value: Time | None, field: str, *, upper: bool = False) -> int | None:
    """A `Time` field in microseconds, or None if it is absent."""
    return parse_time(value.isoformat() if isinstance(value, date) else value, field, upper=upper)


class Event(Struct, kw_only=True, omit_defaults=True):
    event_id: EventId = None
    ts: Annotated[Time | None, Meta(description="when it was recorded; may be backdated")] = None
    agent_id: Annotated[str | None, Meta(description="ignored: the subject decides")] = None
    schema_version: Annotated[int | float | str | None, Meta(description="1")] = None

    def check(self) -> None:
        """Raises `InvalidInput` for what the field types cannot express."""
        self.check_version()
        moment_of(self.ts, "ts")

    def check_version(self) -> None:
        if self.schema_version not in (None, "", 1, "1", "1.0"):
            raise InvalidInput(f"unknown schema_version {str(self.schema_version)[:20]!r}")


def effective_ts(stated: Time | None, stored_at: int) -> int:
    """An event's `ts` may be backdated, but never counts as later than it was stored."""
    moment = moment_of(stated, "ts")
    return stored_at if moment is None or moment > stored_at else moment


class Attributes(Event, kw_only=True):
    """What `remember` sets and `revise` changes, apart from the text."""

    importance: Annotated[Share | None, Meta(description="0 to 1; default 0.5")] = None
    arousal: Annotated[Share | None, Meta(description="emotional charge, 0 to 1; default 0")] = None
    modality: Annotated[Id | None, Meta(description="any label, such as semantic")] = None
    source: Annotated[Id | None, Meta(description="who said it")] = None
    conversation: Annotated[Id | int | None, Meta(description="the thread it is a turn of")] = None
    tags: Annotated[Ids | None, Meta(description="labels to filter by")] = None
    metadata: Annotated[dict[str, Any] | None, Meta(description="JSON to filter by")] = None
    occurred_at: Annotated[Time | None, Meta(description="what it is about; default ts")] = None
    expires_at: Annotated[Time | None, Meta(description="when it ends by itself")] = None
    embedding: Annotated[
        Embedding | Codes | None, Meta(description="a ready vector: numbers, or int8 in base64")
    ] = None
    embedding_model: Annotated[Id | None, Meta(description="the model that made it")] = None
    simulated: Annotated[bool | None, Meta(description="imagined, not a fact")] = None
    dreamed: Annotated[bool | None, Meta(description="dreamed, not a fact")] = None
    derived_from: Annotated[Ids | None, Meta(description="ids of its source memories")] = None

    def check(self) -> None:
        super().check()
        if self.occurred_at or self.expires_at:
            moment_of(self.occurred_at, "occurred_at")
            moment_of(self.expires_at, "expires_at")
        if self.metadata:
            check_nested(self.metadata, "metadata")


def check_lifetime(event: Event, ts: int) -> None:
    """Raises `InvalidInput` if the event, taking effect at `ts`, makes a version that is over."""
    expires_at = moment_of(getattr(event, "expires_at", None), "expires_at")
    if expires_at is not None and expires_at <= ts:
        raise InvalidInput(
            f"expires_at, {format_time(expires_at)}, is not after the write's own time, "
            f"{format_time(ts)}. To end a memory now, forget it"
        )


class RememberEvent(Attributes):
    content: Annotated[Text, Meta(description="the text")]
    memory_id: Annotated[Id | None, Meta(description="an existing one gets a new version")] = None
    basis_seq: BasisSeq = None
    supersedes: Annotated[Ids | Id | None, Meta(description="ids of memories it outdates")] = None

    def check(self) -> None:
        super().check()
        _check_content(self.content)

    def superseded(self) -> list[str]:
        ids = [self.supersedes] if isinstance(self.supersedes, str) else self.supersedes
        return list(dict.fromkeys(ids or ()))


class ReviseEvent(Attributes):
    memory_id: Id
    content: Annotated[Text | None, Meta(description="the new text")] = None

    def check(self) -> None:
        super().check()
        if self.content is not None:
            _check_content(self.content)


class Ending(Event):
    memory_id: Id
    # On the last event of a request, so that a retry can be recognised and its reply repeated.
    batch_size: int | None = None
    selected_at: int | None = None  # the sequence up to which it took every match


class ForgetEvent(Ending):
    pass


class EraseEvent(Ending):
    pass


class EraseAllEvent(Event):
    """Erases every earlier event of the agent."""

    batch_size: int | None = None
    selected_at: int | None = None


class ErasedEvent(Event):
    """The permanent record of an erasure: first what is about to go, then that it has gone."""

    sequences: list[Annotated[int, Meta(ge=1, lt=2**62)]] = []
    event_hashes: list[Annotated[str, Meta(pattern=r"^[0-9a-f]{32}$", max_length=32)]] = []
    completed: int | None = None  # every erasure that began by this sequence is finished


class JournalEvent(Event, kw_only=True):
    """An event for the journal. It names memories by id, and never quotes them."""

    basis_seq: BasisSeq = None

    def sources(self) -> list[str]:
        """The memories whose erasure takes this event too."""
        return []

    def key(self) -> str:
        return ""


N = TypeVar("N", bound=JournalEvent)


class LinkEvent(JournalEvent):
    memory_id: Id
    target_id: Id
    weight: Share = 1.0

    def sources(self) -> list[str]:
        return [self.memory_id, self.target_id]


class StrengthenEvent(JournalEvent):
    memory_id: Id
    gain: Annotated[float, Meta(ge=0, le=4)]

    def sources(self) -> list[str]:
        return [self.memory_id]


class SupersedeEvent(JournalEvent):
    memory_id: Annotated[Id, Meta(description="the outdated memory")]
    by: Annotated[Id, Meta(description="the id of its successor")]
    undo: Annotated[bool, Meta(description="take it back")] = False

    def sources(self) -> list[str]:
        return [self.memory_id, self.by]

    def key(self) -> str:
        return f"{self.memory_id}\n{self.by}\n{self.undo}"


class IdentityEvent(JournalEvent):
    content: Annotated[str, Meta(min_length=1, max_length=8192)]


class TrustEvent(JournalEvent):
    source: Id
    trust: Share

    def key(self) -> str:
        return self.source


class ImaginedEvent(JournalEvent):
    pair: Id  # a hash of the two texts, in either order
    derived_from: Ids = []

    def sources(self) -> list[str]:
        return self.derived_from

    def key(self) -> str:
        return self.pair


class Quote(Struct):
    """A span of the text that a memory had from `ts`, in microseconds."""

    memory_id: Id
    ts: int
    start: int
    end: int


class SceneRecord(Struct):
    quotes: Annotated[list[Quote], Meta(min_length=1, max_length=4)]
    form: int
    outcome: Id
    similarity: float
    free_energy: float
    memory_id: Id | None = None


class DreamEvent(JournalEvent):
    dream_id: Id
    phase: Literal["start", "end"]
    mode: Id | None = None
    seed: int | None = None
    clock: Time | None = None
    seeds: Ids = []
    scenes: Annotated[list[SceneRecord], Meta(max_length=32)] = []

    def check(self) -> None:
        super().check()
        moment_of(self.clock, "clock")

    def sources(self) -> list[str]:
        quoted = [quote.memory_id for scene in self.scenes for quote in scene.quotes]
        return list(dict.fromkeys([*self.seeds, *quoted]))

    def key(self) -> str:
        return self.dream_id


class RestedEvent(Event):
    """A background job has done all that it can with the facts up to a sequence."""

    job: Literal["wander", "nrem", "rem", "imagine"]
    through: Annotated[int, Meta(ge=0, lt=2**62)]


KINDS: dict[str, type[Event]] = {
    "remember": RememberEvent,
    "revise": ReviseEvent,
    "forget": ForgetEvent,
    "erase": EraseEvent,
    "erase_all": EraseAllEvent,
    "erased": ErasedEvent,
    "supersede": SupersedeEvent,
    "link": LinkEvent,
    "strengthen": StrengthenEvent,
    "identity": IdentityEvent,
    "trust": TrustEvent,
    "imagined": ImaginedEvent,
    "dream": DreamEvent,
    "rested": RestedEvent,
}
ERASING_KINDS = frozenset({"erase", "erase_all", "erased"})
# Kannaka's agents log their reads too, which change nothing.
IGNORED_KINDS = frozenset({"recall"})


def kind_of(event: Event) -> str:
    return next(name for name, kind in KINDS.items() if isinstance(event, kind))


def check_nested(value: dict[str, Any], field: str) -> None:
    """Raises `InvalidInput` if free-form JSON is too deep or too large."""
    try:
        encoded = msgspec.json.encode(value)
    except RecursionError:
        encoded = None
    if encoded is None or _too_deep(value, encoded):
        raise InvalidInput(f"{field} is nested deeper than {MAX_METADATA_DEPTH} levels")
    _check_size(len(encoded), field, MAX_METADATA_BYTES)


def _too_deep(value: dict[str, Any], encoded: bytes) -> bool:
    if encoded.count(b"{") + encoded.count(b"[") <= MAX_METADATA_DEPTH:
        return False
    level: list[Any] = [value]
    for _ in range(MAX_METADATA_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, _CONTAINERS)
        ]
    return bool(level)


def _check_content(content: str) -> None:
    if content.isspace():
        raise InvalidInput("content is empty")
    if len(content) > MAX_CONTENT_BYTES // 6:  # JSON spends at most six bytes on a character
        _check_size(len(msgspec.json.encode(content)) - len('""'), "content", MAX_CONTENT_BYTES)


def _check_size(size: int, field: str, limit: int) -> None:
    if size > limit:
        raise InvalidInput(f"{field} is {size:,} bytes as JSON; the limit is {limit // 1024} KiB")
