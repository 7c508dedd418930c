"""Objects that are memories, chat messages, or mem0's memories, alone or in a wrapper."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import chain, islice
from typing import Any

from reverie.client.chats import OPENING
from reverie.protocol.messages import as_message, why_left_out
from reverie_engine.importing.rows import BadRow, LeftOut, Read, Row, field_named, squeezed

Item = dict[str, Any]

_WRAPPERS = ("messages", "results", "memories")
_CHAT_NAMES = ("conversationid", "sessionid", "threadid", "chatid", "id")
_NOT_SHARED = ("event_id", "memory_id", "embedding", "kind", "content")
_OPENING_ROWS = 64  # among which a chat's first turns are looked for
_MEM0_OWNERS = {"userid": "user_id", "agentid": "agent_id", "runid": "run_id"}
_MEM0_READ = {"id", "memory", "createdat", "updatedat", "expirationdate", "actorid", "role"}
_MEM0_READ |= {"categories", "metadata", "hash", *_MEM0_OWNERS}
_MORE_PAGES = "further pages, which mem0 names in `next` and this file lacks"


def is_memory(item: Item) -> bool:
    return not {"content", "memory_id", "kind"}.isdisjoint(map(field_named, item))


def is_message(item: Item) -> bool:
    return as_message(_respelled(item)) is not None


def is_mem0(item: Item) -> bool:
    return isinstance(item.get("memory"), str) and "content" not in item


def wrapped_in(item: Item) -> str | None:
    """The name of the list that the item wraps."""
    names = (name for name in _WRAPPERS if isinstance(item.get(name), list))
    return None if "content" in item else next(names, None)


def read(items: Iterable[Row | BadRow]) -> Iterator[Read]:
    """Messages that name no conversation share one: their list's, or else their file's."""
    more_pages = False

    def each() -> Iterator[Read]:
        nonlocal more_pages
        for item in items:
            if isinstance(item, Row) and wrapped_in(item.fields) == "results":
                more_pages = bool(item.fields.get("next"))
            yield from _adapted(item, {})

    yield from _one_chat(each())
    if more_pages:
        yield LeftOut(_MORE_PAGES)


def _one_chat(rows: Iterator[Read]) -> Iterator[Read]:
    """Fills the `opening` of each turn that has an empty one."""
    head = list(islice(rows, _OPENING_ROWS))
    opening = [row.fields for row in head if isinstance(row, Row) and row.opening == []][:OPENING]
    for row in chain(head, rows):
        if isinstance(row, Row) and row.opening == []:
            row.opening = opening = opening or [row.fields]
        yield row


def _adapted(item: Row | BadRow, shared: Item) -> Iterator[Read]:
    """`shared` has the fields of the wrapper around it."""
    if isinstance(item, BadRow):
        yield item
    elif is_mem0(item.fields):
        yield Row(item.line, _under(_from_mem0(item.fields), shared))
    elif name := wrapped_in(item.fields):
        yield from _one_chat(_unwrapped(item, name, shared))
    elif message := as_message(_respelled(item.fields)):
        role = message.pop("role")
        if reason := why_left_out(role, message["content"]):
            yield LeftOut(reason)
            return
        fields = _under(message | {"source": message.get("source") or role}, shared)
        yield Row(item.line, fields, [] if fields.get("conversation") in (None, "") else None)
    else:
        yield Row(item.line, _under(_from_row(item.fields), shared))


def _unwrapped(wrapper: Row, name: str, outer: Item) -> Iterator[Read]:
    shared = _under(_beside(wrapper.fields, name), outer)
    for item in wrapper.fields[name]:
        if isinstance(item, dict):
            yield from _adapted(Row(wrapper.line, item), shared)
        else:
            yield BadRow(wrapper.line, "an item is no object")
    if not wrapper.fields[name]:  # its items were streamed, so no row can name what is ignored
        unused = (key for key, value in shared.items() if value)
        yield from (LeftOut(f"`{key[:40]}` fields beside the list") for key in unused)


def _beside(wrapper: Item, name: str) -> Item:
    """The wrapper's other fields, as each of its items should have them."""
    paging = ("count", "next", "previous") if name == "results" else ()
    fields = {key: value for key, value in wrapper.items() if key != name and key not in paging}
    given = {squeezed(key): key for key in fields}
    for key in (given[alias] for alias in _CHAT_NAMES if alias in given):
        if name == "messages" and "conversation" not in fields and not _is_row_number(fields[key]):
            fields["conversation"] = fields.pop(key)
    if isinstance(fields.get("title"), str) and isinstance(fields.get("metadata", {}), dict):
        fields["metadata"] = {"title": fields.pop("title")} | fields.get("metadata", {})
    return {
        f"{key} (beside {name})" if field_named(key) in _NOT_SHARED else key: value
        for key, value in _respelled(_with_times(fields)).items()
    }


def _under(fields: Item, shared: Item) -> Item:
    if not shared:
        return fields
    own = {key: value for key, value in _respelled(fields).items() if value not in (None, "")}
    if isinstance(own.get("metadata"), dict) and isinstance(shared.get("metadata"), dict):
        own["metadata"] = shared["metadata"] | own["metadata"]
    return shared | own


def _respelled(item: Item) -> Item:
    """With `Role` or `Content` under its usual name."""
    return {
        field_named(key) or (key.strip().lower() if squeezed(key) in ("role", "name") else key): own
        for key, own in item.items()
    }


def _from_row(row: Item) -> Item:
    """A plain row, with the names that other stores use for its id and its times."""
    if all(map(field_named, row)):
        return row
    row, known = _with_times(row), {field_named(key): key for key in row}
    key = next((key for key in row if squeezed(key) == "id"), None)
    if key is None or row.get(known.get("memory_id", "")) or row[key] in (None, ""):
        return row
    if not _is_row_number(row[key]):
        return {"memory_id" if own == key else own: value for own, value in row.items()}
    # As a memory's id, a number would let one file's rows replace another's.
    holder = known.get("metadata", "metadata")
    if isinstance(metadata := row.get(holder) or {}, dict):
        row[holder] = {"id": row.pop(key)} | metadata
    return row


def _is_row_number(value: object) -> bool:
    return isinstance(value, int | float) or (isinstance(value, str) and value.isdecimal())


def _with_times(item: Item) -> Item:
    """Its text dates from its last update, and what it is about from its creation."""
    fields, given = dict(item), {squeezed(key): key for key, value in item.items() if value}
    stated = [given[name] for name in ("updatedat", "timestamp", "createdat") if name in given]
    if stated and "ts" not in given:
        fields["ts"] = fields.pop(stated.pop(0))
    if stated and "occurredat" not in given:
        fields["occurred_at"] = fields.pop(stated[-1])
    return fields


def _from_mem0(memory: Item) -> Item:
    item = {squeezed(key): value for key, value in memory.items()}
    metadata = item.get("metadata") or {}
    if isinstance(metadata, dict):
        metadata = {
            name: item[key] for key, name in _MEM0_OWNERS.items() if item.get(key)
        } | metadata
    unread = {
        f"mem0's {key}": value
        for key, value in memory.items()
        if value and squeezed(key) not in _MEM0_READ
    }
    return unread | {
        "memory_id": item.get("id"),
        "content": item["memory"],
        "ts": item.get("updatedat") or item.get("createdat"),
        "occurred_at": item.get("createdat"),
        "expires_at": _end_of(item.get("expirationdate")),
        "source": item.get("actorid") or item.get("role"),
        "tags": item.get("categories"),
        "metadata": metadata,
    }


def _end_of(day: Any) -> Any:
    """mem0 keeps a memory through the day that it names."""
    with suppress(TypeError, ValueError, OverflowError):
        return (date.fromisoformat(day) + timedelta(days=1)).isoformat()
    return day
