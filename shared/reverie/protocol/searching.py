"""What services ask of recall to search: for a pack, and in an agent of another shard."""

from msgspec import Struct

from reverie.protocol.census import Census
from reverie.protocol.reads import Recall, Recalled
from reverie.protocol.verb import Request, Verb

Span = tuple[int, int]


class Searched(Struct):
    found: Recalled
    passages: list[Span | None]  # for each result: of a long memory, the span that matches best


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
    search_step = Verb(SearchStep, SearchStepReply, "Search a shared agent", "internal")
