"""Giving a chat's turns ids and a conversation, so that sending it again stores only what is new.

A chat that names no conversation is named after its opening turns. One that was first sent while it
was shorter than that keeps the name that it got then, so the store has to be asked.
"""

from typing import Any

import msgspec

from reverie.protocol import times
from reverie.protocol.events import moment_of
from reverie.protocol.ids import key_of
from reverie.protocol.messages import why_left_out
from reverie.protocol.row_ids import Fields, RowIds
from reverie.protocol.writes import MemoryOrMessage

OPENING = 4  # turns


def name_of(opening: list[Fields]) -> str:
    texts = [turn["content"] for turn in opening]
    return f"chat-{key_of(msgspec.json.encode(texts)).hex()[:12]}"


async def conversation_of(client: Any, opening: list[Fields]) -> str:
    """The name of the stored chat that these first turns begin or continue, or else a new one."""
    names = [name_of(opening[:size]) for size in range(1, len(opening) + 1)]
    ids = [_ids(opening, name) for name in names]
    applied = set((await client.applied([one for some in ids for one in some])).applied)
    for size, name in reversed(list(enumerate(names, 1))):
        stored = [event_id in applied for event_id in ids[size - 1]]
        if all(stored):
            return name
        if all(stored[:size]):
            turns = (await client.list(OPENING + 1, conversation=name)).memories
            if sum(not turn.derived_from for turn in turns) <= sum(stored):  # else they part ways
                return name
    return names[-1]


def turns_among(memories: list[MemoryOrMessage]) -> list[MemoryOrMessage]:
    """The memories, and the messages that are turns, each spelled as an import spells it."""
    kept = [one for one in memories if not (one.role and why_left_out(one.role, one.content))]
    for turn in (one for one in kept if one.role):
        turn.source = turn.source or turn.role
        turn.conversation = None if turn.conversation is None else str(turn.conversation)
        moment = moment_of(turn.ts, "ts")
        turn.ts = None if moment is None else times.format_time(moment)
    return kept


def opening_of(memories: list[MemoryOrMessage]) -> list[Fields]:
    unnamed = [one for one in memories if one.role and one.conversation is None]
    return [_fields(turn) for turn in unnamed[:OPENING]]


def settle(memories: list[MemoryOrMessage], conversation: str | None) -> None:
    """Makes each message a memory like any other."""
    ids = RowIds()
    for turn in (one for one in memories if one.role):
        turn.conversation = turn.conversation or conversation
        turn.event_id, turn.role = turn.event_id or ids.next_for(_fields(turn)), None


def _ids(opening: list[Fields], name: str) -> list[str]:
    ids = RowIds()
    return [turn.get("event_id") or ids.next_for(turn | {"conversation": name}) for turn in opening]


def _fields(turn: MemoryOrMessage) -> Fields:
    fields: Fields = msgspec.to_builtins(turn)
    fields.pop("role")
    fields.pop("expires_at", None)  # given as `7d`, it is another moment each time
    return {"kind": "remember"} | fields
