"""Requests and replies of wander, dream, express and imagination, and of what they ask recall."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from reverie.protocol import views
from reverie.protocol.consolidation import Suggestion
from reverie.protocol.errors import InvalidInput
from reverie.protocol.events import EventId, Id, Ids, Share, Text, Time, moment_of
from reverie.protocol.vectors import Space, Vector
from reverie.protocol.verb import AdminVerb, ReadVerb, Request, Verb
from reverie.protocol.views import Cursor, Degraded, Limit, Memory, ReadRequest, Viewpoint
from reverie.protocol.worlds import Rule

UNKNOWN = "unknown"  # the category of an entity that has none

RandomSeed = Annotated[
    Annotated[int, Meta(ge=0, lt=2**63 - 1)] | None, Meta(description="makes the result repeatable")
]
SetSize = Annotated[Annotated[int, Meta(ge=0, le=64)] | None, Meta(description="seeds of this set")]
Step = dict[str, Any]


class Simulation(ReadRequest, kw_only=True):
    seed: RandomSeed = None
    recency_lambda: Annotated[
        Annotated[float, Meta(ge=0, le=100)] | None, Meta(description="how much age counts")
    ] = None
    mass_floor: Annotated[float, Meta(ge=0, description="the least mass of a flashbulb")] = 0.30
    spatial: SetSize = None
    in_phase: SetSize = None
    anti_phase: SetSize = None
    flashbulb: SetSize = None
    event_id: EventId = None


class Prompted(Simulation):
    prompt: Annotated[Text | None, Meta(description="default: the most recent memories")] = None

    def check(self) -> None:
        views.check_query(self.prompt or "", "prompt")


class Wander(Prompted, kw_only=True):
    persist: Annotated[bool, Meta(description="keep the links, and one synthesis")] = False


class Dream(Prompted, kw_only=True):
    mode: Annotated[Literal["nrem", "rem"], Meta(description="strengthen, or blend")] = "rem"
    persist: Annotated[bool, Meta(description="write the dream to the log")] = True


class Seed(Memory, kw_only=True):
    psi: float
    score: float
    sets: list[str]


class Association(Struct):
    memories: list[Memory]
    why: str
    similarity: float
    days_apart: float


class WanderReply(Struct):
    seeds: list[Seed]
    associations: list[Association]
    trace: list[Step]
    memory_id: str | None  # of the synthesis, if it was kept
    seq: int
    view: Viewpoint
    note: str | None = None  # why there are no associations


class Fragment(Struct):
    memory_id: str
    text: str
    start: int
    end: int


class Scene(Struct):
    content: str
    derived_from: list[str]
    outcome: str  # kept, forgotten since, outranked, noise, copy or one_source
    memory_id: str | None
    fragments: list[Fragment]
    similarity: float
    free_energy: float


class DreamReply(Struct):
    dream_id: str
    mode: str
    seeds: list[Seed]
    scenes: list[Scene]
    trace: list[Step]
    seq: int
    view: Viewpoint
    suggestions: list[Suggestion] = []  # the first of those that it made
    degraded: Degraded = []


class Dreams(ReadRequest, kw_only=True):
    dream_id: Id | None = None
    limit: Limit = 20
    cursor: Cursor = None


class JournalEntry(Struct):
    dream_id: str
    mode: str | None
    ts: datetime
    seq: int
    seed: int | None
    seeds: list[str]
    scenes: list[Scene]
    suggestions: list[Suggestion] = []


class DreamJournal(Struct):
    dreams: list[JournalEntry]
    cursor: str | None
    view: Viewpoint


class Identity(Request):
    content: Annotated[
        Annotated[str, Meta(min_length=1, max_length=8192)] | None,
        Meta(description="who the agent is; leave it out to read that"),
    ] = None
    event_id: EventId = None

    def check(self) -> None:
        if self.content and self.content.isspace():
            raise InvalidInput("content is empty")


class IdentityReply(Struct):
    content: str | None
    seq: int


class Candidate(Struct, kw_only=True):
    """A hit, seed or scene from an earlier reply. Its other fields are ignored."""

    content: Text
    memory_id: Id | None = None
    score: float = 0.0
    source: Id | None = None
    occurred_at: Time | None = None
    ts: Time | None = None
    simulated: bool = False
    dreamed: bool = False
    derived_from: Ids = []
    outcome: str | None = None  # only a scene has one
    agent: Id | None = None
    outdated_by: Id | None = None


class Express(ReadRequest):
    query: Text | None = None
    tense: Annotated[
        Literal["fact", "sim", "replay"], Meta(description="facts; also speculation; or the past")
    ] = "fact"
    max_tokens: Annotated[int, Meta(ge=1, le=100_000, description="the pack's budget")] = 800
    candidates: Annotated[
        list[Candidate], Meta(max_length=views.MAX_K, description="rows to use in place of a query")
    ] = []
    min_similarity: views.MinSimilarity = None
    also: views.Also = []
    rerank: views.Rerank = False

    def check(self) -> None:
        views.check_query(self.query or "", "query")
        if self.also and not self.query and not self.candidates:
            raise InvalidInput("also needs a query")
        if self.tense == "replay" and not (self.is_cut() or moment_of(self.at, "at")):
            raise InvalidInput("the replay tense needs a time: give as_of, known_at or as_of_seq")

    def is_cut(self) -> bool:
        cuts = moment_of(self.as_of, "as_of"), moment_of(self.known_at, "known_at"), self.as_of_seq
        return any(cut is not None for cut in cuts)


class Expressed(Struct):
    memory_id: str | None
    content: str
    source: str | None
    occurred_at: datetime | None
    simulated: bool
    dreamed: bool
    score: float
    superseded_by: str | None = None
    outdated_by: str | None = None
    agent: str | None = None  # whose it is, when `also` is given
    standing: bool = False  # it states a preference or an instruction


class Pack(Struct):
    tense: str
    text: str
    memories: list[Expressed]
    rules: list[Rule]
    tokens: int  # an estimate from above
    view: Viewpoint
    degraded: Degraded = []
    identity: str | None = None  # in a profile


class Imagine(Request):
    strategy: Annotated[
        Literal["earliest", "novel", "sampled"], Meta(description="which pair to take")
    ] = "earliest"
    pool: Annotated[int, Meta(ge=2, le=64, description="how many recent episodes")] = 10
    seed: RandomSeed = None
    event_id: EventId = None


class Scenario(Struct):
    scenario: str | None
    novelty: float | None
    derived_from: list[str]
    seq: int


class Categorize(ReadRequest):
    entity: Id


class Evidence(Struct):
    kind: Literal["stated", "spoke", "resembles"]
    category: str
    memory_id: str
    source: str | None = None
    trust: float | None = None
    example: str | None = None
    features: list[str] = []


class Category(Struct):
    entity: str
    category: str
    evidence: list[Evidence]
    view: Viewpoint


class Trust(Request):
    source: Id
    trust: Annotated[Share, Meta(description="0 to 1; every source starts at 0.5")]
    event_id: EventId = None


class TrustReply(Struct):
    seq: int


class Shortlist(ReadRequest, kw_only=True):
    prompt: Text | None = None
    seed: int = 0
    heavy: bool = False  # with no prompt, take recent rows of high mass and nothing else


class ShortRow(Memory, kw_only=True):
    """A memory on a shortlist, with at most the start of a long text."""

    relevance: float
    mass: float
    vector: Vector | None


class ShortlistReply(Struct):
    rows: list[ShortRow]
    facts: int
    soul: Vector | None
    space: Space
    view: Viewpoint
    unrelated: float  # the model's cosine for texts that have nothing in common


class Lookup(ReadRequest):
    memory_ids: Annotated[list[Id], Meta(max_length=1000)]


class LookupReply(Struct):
    memories: list[Memory]  # those that the view admits, and then their successors
    known: list[str]  # every id that the agent has or had, admitted or not
    view: Viewpoint
    truncated: bool = False


class Episodes(Request):
    pool: Annotated[int, Meta(ge=2, le=64)] = 10


class Episode(Struct):
    memory_id: str
    content: str
    entity: str | None
    category: str


class EpisodesReply(Struct):
    episodes: list[Episode]  # oldest first
    counts: dict[str, int]  # how often each pair of them has been imagined, if at all
    view: Viewpoint


class Pairing(Request):
    pair: Id
    derived_from: Ids
    basis_seq: int
    event_id: EventId = None


class PairingReply(Struct):
    count: int
    seq: int


class Due(Request):
    job: str
    idle_seconds: float
    agents: list[str] | None = None


class DueReply(Struct):
    agents: dict[str, int]  # each with the sequence of its last fact


class SimulationVerbs:
    wander = Verb(Wander, WanderReply, "Drift to related but remote memories", "write", "wander")
    dream = Verb(Dream, DreamReply, "Strengthen memories, or blend them", "write", "dream")
    dreams = ReadVerb(Dreams, DreamJournal, "Read the dream journal")
    express = Verb(Express, Pack, "Write memories out for a prompt", service="express")
    identity = Verb(Identity, IdentityReply, "Say or read who the agent is", "write")
    imagine = Verb(Imagine, Scenario, "Recombine two episodes", "write", "imagination")
    categorize = Verb(Categorize, Category, "Say what an entity is, and why")
    trust = Verb(Trust, TrustReply, "Set how far a source is believed", "write")
    # What services ask of recall.
    shortlist = Verb(Shortlist, ShortlistReply, "Gather seeds", "internal")
    lookup = Verb(Lookup, LookupReply, "Read memories by id", "internal")
    episodes = Verb(Episodes, EpisodesReply, "Read recent episodes", "internal")
    pairing = Verb(Pairing, PairingReply, "Count an imagined pair", "internal")
    due = AdminVerb(Due, DueReply, "List idle agents with news", "internal")
