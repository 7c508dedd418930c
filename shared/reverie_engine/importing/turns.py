"""What the readers of chat exports share."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from reverie.protocol.decoding import convert
from reverie.protocol.errors import InvalidInput
from reverie.protocol.events import MAX_ID
from reverie.protocol.ids import derived_id
from reverie.protocol.limits import pieces_of
from reverie.protocol.messages import why_left_out
from reverie_engine.importing.rows import BadRow, LeftOut, Read, Row

T = TypeVar("T")

OTHER_BRANCHES = "messages on branches that were edited or regenerated"
ATTACHMENTS = "attachments"


def each(
    items: Iterable[Row | BadRow], shape: type[T], read: Callable[[int, T], Iterable[Read]]
) -> Iterator[Read]:
    """What `read` makes of each item. One of another shape is a bad row."""
    for item in items:
        try:
            yield from (
                [item] if isinstance(item, BadRow) else read(item.line, convert(item.fields, shape))
            )
        except InvalidInput as error:
            title = isinstance(item, Row) and (item.fields.get("title") or item.fields.get("name"))
            yield BadRow(item.line, f"{str(title)[:60]!r}: {error}" if title else str(error))


def turn(
    line: int, name: str, role: str, text: str, *, conversation: str, ts: object, **metadata: Any
) -> Iterator[Row | LeftOut]:
    """Its id follows from `name` and its text, so it outlasts a change of title or date."""
    if reason := why_left_out(role, text):
        yield LeftOut(reason)
        return
    labels = {key: value[:MAX_ID] for key, value in metadata.items() if value}
    fields = {"source": role, "conversation": conversation, "ts": ts, "metadata": labels or None}
    for number, piece in enumerate(filter(str.strip, pieces_of(text.strip()))):
        yield Row(
            line, {"content": piece, "event_id": derived_id(f"{name}/{number}/{piece}")} | fields
        )


def branch_to(leaf: str | None, parents: dict[str, str | None]) -> list[str]:
    """The ids from the root to the leaf. A loop ends it."""
    path: dict[str, None] = {}
    while leaf in parents and leaf not in path:
        path[leaf] = None
        leaf = parents[leaf]
    return list(reversed(path))
