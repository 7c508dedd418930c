"""Rows in other systems' shapes, as `remember` fields: chat messages, and mem0's memories."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import msgspec

from reverie.protocol.ids import key_of
from reverie_engine.importing.rows import BadRow, Row, field_named

_WRAPPERS = ("messages", "results", "memories")
_TIMES = ("timestamp", "created_at", "create_time", "time")
_MEM0_OWNERS = ("user_id", "agent_id", "run_id")
_OPENING = 4  # messages that name a conversation; a longer copy of it then adds only what is new


def adapted(rows: Iterator[Row | BadRow]) -> Iterator[Row | BadRow]:
    """Messages that name no conversation share one: their list's, or else their file's."""
    opening = [*islice(rows, _OPENING)]
    conversation = None
    for row in chain(opening, rows):
        if isinstance(row, BadRow):
            yield row
            continue
        role = row.fields.get("role") or row.fields.get("Role") or row.fields.get("ROLE")
        if "memory" in row.fields and "content" not in row.fields:
            yield Row(row.line, _from_mem0(row.fields))
        elif isinstance(role, str):
            conversation = conversation or _name_of(opening)
            if fields := _from_message(row.fields, role, conversation):
                yield Row(row.line, fields)
        elif (inner := _wrapped(row)) is not None:
            yield from adapted(inner)
        else:
            yield row


def _wrapped(row: Row) -> Iterator[Row | BadRow] | None:
    lists = [row.fields[name] for name in _WRAPPERS if isinstance(row.fields.get(name), list)]
    if not lists or "content" in row.fields:
        return None
    return (
        Row(row.line, item) if isinstance(item, dict) else BadRow(row.line, "an item is no object")
        for item in lists[0]
    )


def _name_of(opening: list[Row | BadRow]) -> str:
    texts = [
        str(value)
        for row in opening
        if isinstance(row, Row)
        for name, value in row.fields.items()
        if field_named(name) == "content"
    ]
    return f"chat-{key_of(msgspec.json.encode(texts)).hex()[:12]}"


def _from_message(message: dict[str, Any], role: str, conversation: str) -> dict[str, Any] | None:
    """None for a message that is only a tool call or a picture."""
    fields = {field_named(name) or name.strip().lower(): value for name, value in message.items()}
    content = fields.get("content")
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        fields["content"] = "\n".join(part for part in parts if isinstance(part, str))
    if not fields.get("content") and (content or fields.keys() & {"tool_calls", "function_call"}):
        return None
    stated = [fields.pop(name) for name in _TIMES if name in fields]
    defaults = {
        "source": fields.pop("name", None) or role,
        "conversation": conversation,
        "ts": next(filter(None, stated), None),
    }
    del fields["role"]
    return fields | {name: value for name, value in defaults.items() if not fields.get(name)}


def _from_mem0(item: dict[str, Any]) -> dict[str, Any]:
    """mem0 keeps only the latest text, so that dates from its last update."""
    metadata = item.get("metadata") or {}
    if isinstance(metadata, dict):
        metadata = {name: item[name] for name in _MEM0_OWNERS if item.get(name)} | metadata
    return {
        "memory_id": item.get("id"),
        "content": item["memory"],
        "ts": item.get("updated_at") or item.get("created_at"),
        "occurred_at": item.get("created_at"),
        "expires_at": item.get("expiration_date"),
        "source": item.get("actor_id") or item.get("role"),
        "tags": item.get("categories"),
        "metadata": metadata,
    }
