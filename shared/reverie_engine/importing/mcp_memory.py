"""The knowledge graph of the MCP memory server: entities with observations, and relations."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, field

from reverie.protocol.errors import InvalidInput
from reverie_engine.importing import turns
from reverie_engine.importing.rows import BadRow, Read, Row


class _Item(Struct, rename="camel"):
    """An entity, a relation, or the whole graph as `read_graph` gives it."""

    name: str | None = None
    entity_type: str | None = None
    observations: list[str] = []
    subject: str | None = field(default=None, name="from")
    relation_type: str | None = None
    to: str | None = None
    entities: list["_Item"] = []
    relations: list["_Item"] = []


def recognises(item: dict[str, Any]) -> bool:
    whole = isinstance(item.get("entities"), list) and "relations" in item
    return "content" not in item and (whole or "entityType" in item or "relationType" in item)


def read(items: Iterable[Row | BadRow]) -> Iterator[Read]:
    return turns.each(items, _Item, _memories)


def _memories(line: int, item: _Item) -> Iterator[Row]:
    if item.name:
        kind = {"category": item.entity_type} if item.entity_type else {}
        label = f"{item.name} ({item.entity_type})" if kind else item.name
        texts = [f"{label}: {text.strip()}" for text in item.observations if text.strip()]
        for text in texts or [label]:
            yield Row(line, {"content": text, "metadata": {"entity": item.name} | kind})
    elif item.subject and item.relation_type and item.to:
        text = f"{item.subject} {item.relation_type.replace('_', ' ')} {item.to}"
        metadata = {"entity": item.subject, "relation": item.relation_type, "to": item.to}
        yield Row(line, {"content": text, "metadata": metadata})
    elif not item.entities + item.relations:
        raise InvalidInput("this is neither an entity with a name nor a whole relation")
    for inner in item.entities + item.relations:
        yield from _memories(line, inner)
