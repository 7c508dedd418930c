"""From a request to a view of an HRM, and from the view's rows to a reply."""

from collections.abc import Callable, Iterable, Iterator
from datetime import tzinfo
from typing import Any, TypeVar

from msgspec import structs

from reverie.protocol.events import moment_of
from reverie.protocol.times import NEVER, to_datetime
from reverie.protocol.verb import Verb
from reverie.protocol.views import Filters, Memory, ReadRequest, Viewpoint
from reverie_engine import settings, zones
from reverie_engine.hrm.filters import RowFilter
from reverie_engine.hrm.rows import Rows
from reverie_engine.hrm.tables import Hrm
from reverie_engine.hrm.view import Scope, View

# Takes the request's view, the request, and the size that the reply must fit.
Read = Callable[[View, Any, int], Any]
READS: dict[str, Read] = {}

F = TypeVar("F", bound=Read)
M = TypeVar("M", bound=Memory)


def memory_at(rows: Rows, row: int, kind: type[M], **extra: Any) -> M:
    """The row as a reply, with the fields that `kind` adds to a memory."""
    expires_at = rows.expires_at.values[row]
    return kind(
        content=rows.content(row),
        occurred_at=to_datetime(rows.occurred_at.values[row]),
        expires_at=None if expires_at == NEVER else to_datetime(expires_at),
        ts=to_datetime(rows.ts.values[row]),
        seq=rows.seq.values[row],
        **structs.asdict(rows.record(row)),
        **extra,
    )


def memory_in(view: View, row: int, kind: type[M], **extra: Any) -> M:
    """As `memory_at`, with what the view knows of its successor."""
    rows, successor = view.hrm.rows, view.successor(row)
    memory = memory_at(rows, row, kind, **extra)
    if successor is not None:
        memory.superseded_by = rows.record(successor).memory_id
    return memory


def memories_in(view: View, chosen: Iterable[int]) -> Iterator[Memory]:
    return (memory_in(view, int(row), Memory) for row in chosen)


def answers(verb: Verb[..., Any]) -> Callable[[F], F]:
    """Makes a function of this package the verb's handler, for recall and for files alike."""

    def register(read: F) -> F:
        READS[verb.name] = read
        return read

    return register


def view_of(hrm: Hrm, request: ReadRequest, now: int) -> View:
    synthetic = request.include_synthetic
    scope = Scope(
        as_of=moment_of(request.as_of, "as_of", upper=True),
        known_at=moment_of(request.known_at, "known_at", upper=True),
        as_of_seq=request.as_of_seq,
        at=moment_of(request.at, "at"),
        include_synthetic=bool(request.allow_future) if synthetic is None else synthetic,
        allow_future=request.allow_future is not False,
        zone=zone_of(request),
        include_faded=request.include_faded,
        filter=filter_of(request),
    )
    return View(hrm, now, scope)


def zone_of(request: ReadRequest) -> tzinfo:
    if request.timezone:
        return zones.zone_named(request.timezone)
    return zones.offset_of(request.at) or settings.timezone()


def filter_of(request: Filters) -> RowFilter:
    return RowFilter(
        since=moment_of(request.since, "since"),
        until=moment_of(request.until, "until", upper=True),
        source=request.source,
        conversation=None if request.conversation is None else str(request.conversation),
        tags=request.tags,
        where=request.where,
    )


def viewpoint(view: View) -> Viewpoint:
    return Viewpoint(view.seq, zones.in_zone(view.clock, view.scope.zone))
