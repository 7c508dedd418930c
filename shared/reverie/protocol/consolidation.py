"""What sleep makes of new facts: suggestions, and what the dream service asks recall for."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from reverie.protocol.verb import ReadVerb, Request, Verb
from reverie.protocol.views import Cursor, Limit, Memory, ReadRequest, Viewpoint

MOST_SHOWN = 100  # of one dream's suggestions, in its reply and in the journal


class Suggestions(ReadRequest, kw_only=True):
    limit: Limit = 100
    cursor: Cursor = None


class Suggestion(Struct):
    memory_id: str  # which seems outdated
    by: str
    confidence: float
    content: str = ""  # the start of each text
    by_content: str = ""


class SuggestionList(Struct):
    suggestions: list[Suggestion]  # the most confident first
    cursor: str | None
    view: Viewpoint


class Review(Request):
    """The next facts that a job has not seen: to `suggest` from, or to `consult` a model on."""

    job: Literal["suggest", "consult"]
    limit: Annotated[int, Meta(ge=0, le=1000)]


class ReviewReply(Struct):
    through: int  # the sequence that the job has then seen
    seen: int  # how many facts that is
    remaining: int
    view: Viewpoint
    suggestions: list[Suggestion] = []
    new: list[Memory] = []
    related: list[Memory] = []
    settled: list[tuple[str, str]] = []  # pairs of them that were superseded or dismissed before
    pays_through: int | None = None  # the facts that pay for one call; None if too few are left


class ConsolidationVerbs:
    suggestions = ReadVerb(Suggestions, SuggestionList, "List memories that seem outdated")
    review = Verb(Review, ReviewReply, "Compare new facts with earlier ones", "internal")
