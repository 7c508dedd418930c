"""The events of the memory log, and their limits.

An event's kind is the last part of its subject. Unknown fields are ignored, so that producers can
add their own.
"""

from datetime import date
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct

from reverie.protocol.errors import InvalidInput
from reverie.protocol.ids import is_agent
from reverie.protocol.limits import check_content, check_nested
from reverie.protocol.times import FOREVER, format_time, kept_for, parse_time

MAX_ID = 256
MAX_TAGS = 64
MAX_READERS = 10_000
DEFAULT_TRUST = 0.5
EVERYONE = "*"  # among readers
MAX_DIMENSIONS = 8192
SELF_IMAGINATION = "self_imagination"  # the source of what an idle agent imagines
EXTRACTED = "extracted"  # and of what a language model distils from the memories in `derived_from`
RULE = "rule"  # the modality of such a memory, if it words a rule


if TYPE_CHECKING:
    Time = str | float | date  # Python callers may pass dates, which travel as text.
else:
    Time = str | int | float

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID)]
Ids = Annotated[list[Id], Meta(max_length=MAX_TAGS)]
Share = Annotated[float, Meta(ge=0, le=1)]
Text = Annotated[str, Meta(min_length=1)]
Embedding = Annotated[list[float], Meta(max_length=MAX_DIMENSIONS)]
Codes = Annotated[bytes, Meta(max_length=MAX_DIMENSIONS)]
Position = Annotated[int, Meta(ge=0, lt=2**62)]  # in the log
Moment = Annotated[int, Meta(gt=-(2**58), lt=2**58)]  # in microseconds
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
        check_content(self.content)

    def superseded(self) -> list[str]:
        ids = [self.supersedes] if isinstance(self.supersedes, str) else self.supersedes
        return list(dict.fromkeys(ids or ()))


class RestoreEvent(RememberEvent):
    """Makes an earlier version the current one again."""

    was_ts: Annotated[Time | None, Meta(description="the ts that the version first had")] = None
    undated: Annotated[bool, Meta(description="its occurred_at was only a default")] = False

    def check(self) -> None:
        super().check()
        moment_of(self.was_ts, "was_ts")


class ReviseEvent(Attributes):
    memory_id: Id
    content: Annotated[Text | None, Meta(description="the new text")] = None

    def check(self) -> None:
        super().check()
        if self.content is not None:
            check_content(self.content)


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
    packed_hashes: bytes = b""  # more of them, end to end, which takes two thirds of the room
    completed: int | None = None  # every erasure that began by this sequence is finished

    def hashes(self) -> list[bytes]:
        packed = self.packed_hashes
        unpacked = [packed[end - 16 : end] for end in range(16, len(packed) + 1, 16)]
        return [*map(bytes.fromhex, self.event_hashes), *unpacked]


class RollbackEvent(Event):
    """Begins a rollback. Recall appends the events that carry it out, and then `rolled_back`."""

    to_seq: Position


class RolledBackEvent(Event):
    pass


class Horizon(Struct, frozen=True):
    """The earliest read that pruning has left whole, by each way of naming the past."""

    ts: Moment = 0  # for `as_of`
    seq: Position = 0  # for `as_of_seq`
    stored_at: Moment = 0  # for `known_at`
    clock: Moment = 0  # for `at`, since expired memories have gone


class PruneEvent(Event):
    horizon: Horizon
    history_before: Moment | None = None  # takes what ended before this, by `horizon.seq`
    memories_before: Moment | None = None  # and memories with no version since this
    # What it was counted to take, for the reply to a retry.
    versions: int = 0
    memories: int = 0


class BlankEvent(Event):
    """What stays of a pruned event that others depend on: its place, and none of its text."""

    memory_id: Id
    occurred_at: Time | None = None
    forgets: bool = False
    supersedes: Ids = []

    def check(self) -> None:
        super().check()
        moment_of(self.occurred_at, "occurred_at")


class StandInEvent(Event):
    """Is folded in place of the message at `seq`, which is pruned or needs one that is."""

    seq: Position
    stored_at: Moment
    blank: BlankEvent | None = None
    version: RestoreEvent | None = None  # with every field
    made_by: Literal["remember", "revise", "restore"] = "remember"

    def check(self) -> None:
        event = self.event()
        event.check()
        if not (event.event_id and event.memory_id):
            raise InvalidInput("a stand-in needs the event_id and the memory_id")

    def event(self) -> BlankEvent | RestoreEvent:
        if (event := self.blank or self.version) is None:
            raise InvalidInput("a stand-in has a blank or a version")
        return event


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
    undo: Annotated[bool, Meta(description="take it back, or dismiss that suggestion")] = False
    judged_by: Annotated[Id | None, Meta(description="the language model that said so")] = None

    def sources(self) -> list[str]:
        return [self.memory_id, self.by]

    def key(self) -> str:
        return f"{self.memory_id}\n{self.by}\n{self.undo}"


class SuggestEvent(JournalEvent):
    """An NREM dream found that one memory seems to outdate another."""

    memory_id: Id
    by: Id
    confidence: Share
    dream_id: Id

    def sources(self) -> list[str]:
        return [self.memory_id, self.by]

    def key(self) -> str:
        return self.dream_id


class IdentityEvent(JournalEvent):
    content: Annotated[str, Meta(min_length=1, max_length=8192)]


class TrustEvent(JournalEvent):
    source: Id
    trust: Share

    def key(self) -> str:
        return self.source


class SettingEvent(JournalEvent):
    """How an agent is kept. No export carries one, and no rollback undoes it."""


class RetentionEvent(SettingEvent):
    # Durations or `forever`. One that is absent follows the server's setting.
    keep_history: Id | None = None
    keep_memories: Id | None = None

    def check(self) -> None:
        super().check()
        for name in ("keep_history", "keep_memories"):
            kept_for(getattr(self, name) or FOREVER, name)


class ShareEvent(SettingEvent):
    readers: Annotated[list[Id], Meta(max_length=MAX_READERS)]

    def check(self) -> None:
        super().check()
        for reader in set(self.readers) - {EVERYONE}:
            if not is_agent(reader):
                raise InvalidInput(
                    f"readers: {reader[:80]!r} is not an agent id. `agents` shows the id of a user"
                )

    def key(self) -> str:
        return ",".join(self.readers)  # so that a used event_id cannot pass for a revocation


class NameEvent(SettingEvent):
    name: Id  # the user's, of which the agent id is a hash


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
    told: bool = False  # a language model wrote that memory's text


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

    job: Literal["wander", "nrem", "rem", "imagine", "suggest", "consult", "pay"]
    through: Position


KINDS: dict[str, type[Event]] = {
    "remember": RememberEvent,
    "revise": ReviseEvent,
    "forget": ForgetEvent,
    "erase": EraseEvent,
    "erase_all": EraseAllEvent,
    "erased": ErasedEvent,
    "supersede": SupersedeEvent,
    "suggest": SuggestEvent,
    "link": LinkEvent,
    "strengthen": StrengthenEvent,
    "identity": IdentityEvent,
    "trust": TrustEvent,
    "imagined": ImaginedEvent,
    "dream": DreamEvent,
    "rested": RestedEvent,
    "restore": RestoreEvent,
    "rollback": RollbackEvent,
    "rolled_back": RolledBackEvent,
    "prune": PruneEvent,
    "blank": BlankEvent,
    "stand_in": StandInEvent,
    "retention": RetentionEvent,
    "share": ShareEvent,
    "name": NameEvent,
}
_NAMES = {kind: name for name, kind in KINDS.items()}
# What neither `append` nor a file may bring, with the verb to use.
RESERVED_KINDS = {
    **dict.fromkeys(("erase", "erase_all", "erased"), "erase"),
    **dict.fromkeys(("rollback", "rolled_back"), "rollback"),
    **dict.fromkeys(("prune", "stand_in"), "prune"),
    "retention": "retention",
    "share": "share",
    "name": "remember",
}
# Kannaka's agents log their reads too, which change nothing.
IGNORED_KINDS = frozenset({"recall"})


def kind_of(event: Event) -> str:
    return next(_NAMES[kind] for kind in type(event).__mro__ if kind in _NAMES)


def check_appendable(kind: str) -> None:
    if kind in RESERVED_KINDS:
        raise InvalidInput(f"{kind} events cannot be appended: use the {RESERVED_KINDS[kind]} verb")
