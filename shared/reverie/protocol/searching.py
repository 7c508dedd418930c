"""What services ask of recall to search: for a pack, and in an agent of another shard."""

from msgspec import Struct

from reverie.protocol.census import Census
from reverie.protocol.reads import Hit, Recall, Recalled
from reverie.protocol.verb import Request, Verb
from reverie.protocol.views import Limit, Memory, ReadRequest, Viewpoint

Span = tuple[int, int]


class Searched(Struct):
    found: Recalled
    passages: list[Span | None]  # for each result: of a long memory, the span that matches best
    standing: list[tuple[Hit, Span]] = []  # for a pack: the preferences that bear on a task


class Profile(ReadRequest, kw_only=True):
    limit: Limit = 20


class ProfileRow(Struct):
    memory: Memory
    standing: bool
    span: Span


class ProfileReply(Struct):
    rows: list[ProfileRow]  # the most telling first
    identity: str | None
    view: Viewpoint


class SearchStep(Request):
    """With no census, asks for the agent's own; with one, for its best score; or `finishes`."""

    reader: str
    recall: Recall
    search_id: str  # the same for each step of one search
    through: int  # the log's last sequence as it began
    census: Census | None = None
    finishes: bool = False
    for_pack: bool = False
    directions: bytes | None = None  # the query's plain and leaning vectors, as float32


class SearchStepReply(Struct):
    census: Census
    searched: Searched | None = None


class SearchVerbs:
    relevant = Verb(Recall, Searched, "Recall as far as relevance goes", "internal")
    profile = Verb(Profile, ProfileReply, "Choose what describes the agent", "internal")
    search_step = Verb(SearchStep, SearchStepReply, "Search a shared agent", "internal")
