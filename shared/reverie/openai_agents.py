"""Reverie as a `Session` of the OpenAI Agents SDK."""

import uuid
from collections.abc import Iterator
from typing import Any

import msgspec

from reverie import Client, Memory
from reverie.protocol.events import MAX_TAGS
from reverie.protocol.ids import derived_id
from reverie.protocol.limits import pieces_of
from reverie.protocol.messages import as_message, why_left_out


class ReverieSession:
    """The history of one chat, whose turns are also the agent's memories.

    Each item is kept exactly, as JSON in a synthetic row, so tool traffic is never recalled as a
    fact. The row of a turn is derived from that turn, so forgetting or erasing the turn takes it.
    """

    def __init__(self, session_id: str, memory: Client, session_settings: Any = None) -> None:
        self.session_id, self.session_settings = session_id, session_settings
        self._memory, self._tag = memory, f"session:{derived_id(session_id)}"

    async def get_items(self, limit: int | None = None) -> list[Any]:
        """The last `limit` items, or all, oldest first."""
        if limit is None:
            limit = getattr(self.session_settings, "limit", None)
        items = await self._items()
        return [
            _decoded(rows) for rows in items[0 if limit is None else max(len(items) - limit, 0) :]
        ]

    async def add_items(self, items: list[Any]) -> None:
        memories: list[Any] = [memory for item in items for memory in self._memories(item)]
        await self._memory.remember_many(memories)

    async def pop_item(self) -> Any:
        for rows in (await self._items())[-1:]:
            await self._memory.forget(where={"item": rows[0].metadata["item"]}, tags=[self._tag])
            return _decoded(rows)
        return None

    async def clear_session(self) -> None:
        """Forgets the session's items and its turns. Their past is kept."""
        await self._memory.forget(tags=[self._tag])

    def _memories(self, item: dict[str, Any]) -> Iterator[dict[str, Any]]:
        name, turns = str(uuid.uuid4()), list[str]()
        shared = {"tags": [self._tag], "metadata": {"item": name}}
        message = as_message(item)
        if message and not why_left_out(message["role"], message["content"]):
            for piece in filter(str.strip, pieces_of(message["content"].strip())):
                turns.append(f"{name}/{len(turns)}")
                turn = {
                    "content": piece,
                    "source": message["role"],
                    "conversation": self.session_id,
                }
                yield shared | turn | {"memory_id": turns[-1]}
        pieces = pieces_of(msgspec.json.encode(item).decode())
        for piece in pieces:
            # The bars keep a piece that is all spaces from being blank.
            record = {"content": f"|{piece}|", "simulated": True, "derived_from": turns[:MAX_TAGS]}
            yield shared | record | {"metadata": {"item": name, "pieces": len(pieces)}}

    async def _items(self) -> list[list[Memory]]:
        """The rows of each item. One that lacks a piece was never stored whole."""
        rows, cursor, where = list[Memory](), None, {"pieces": {"$gte": 1}}
        while True:
            page = await self._memory.list(
                10_000, cursor, "created", tags=[self._tag], where=where, include_synthetic=True
            )
            rows += page.memories
            if not (cursor := page.cursor):
                break
        items: dict[str, list[Memory]] = {}
        for row in rows:
            items.setdefault(row.metadata["item"], []).append(row)
        return [own for own in items.values() if len(own) == own[0].metadata["pieces"]]


def _decoded(rows: list[Memory]) -> Any:
    return msgspec.json.decode("".join(row.content[1:-1] for row in rows))
