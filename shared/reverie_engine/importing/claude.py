"""Claude's export: conversations with `chat_messages`."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from reverie.protocol.messages import text_of
from reverie_engine.importing import turns
from reverie_engine.importing.rows import BadRow, LeftOut, Read, Row

# What `text` has in place of each tool call.
_PLACEHOLDER = "```\nThis block is not supported on your current device yet.\n```"


class _Message(Struct):
    sender: str
    uuid: str = ""
    text: str = ""
    content: list[Any] | str = []
    created_at: str | None = None
    parent_message_uuid: str | None = None
    attachments: list[Any] = []
    files: list[Any] = []


class _Conversation(Struct):
    chat_messages: list[_Message]
    uuid: str | None = None
    name: str | None = None
    created_at: str | None = None
    current_leaf_message_uuid: str | None = None


def recognises(item: dict[str, Any]) -> bool:
    return isinstance(item.get("chat_messages"), list)


def read(items: Iterable[Row | BadRow]) -> Iterator[Read]:
    return turns.each(items, _Conversation, _turns)


def _turns(line: int, chat: _Conversation) -> Iterator[Read]:
    conversation, ts = chat.uuid or f"{chat.created_at}/{chat.name}"[:200], chat.created_at
    active = _active(chat)
    yield from [LeftOut(turns.OTHER_BRANCHES)] * (len(chat.chat_messages) - len(active))
    for number, message in enumerate(active):
        ts = message.created_at or ts
        if message.attachments or message.files:
            yield LeftOut(turns.ATTACHMENTS)
        # `text` has the reasoning too, so it serves only where there are no blocks.
        text = text_of(message.content) if message.content else message.text
        yield from turns.turn(
            line,
            f"claude/{conversation}/{message.uuid or number}",
            "user" if message.sender == "human" else message.sender,
            text.replace(_PLACEHOLDER, ""),
            conversation=conversation,
            ts=ts,
            title=chat.name,
        )


def _active(chat: _Conversation) -> list[_Message]:
    """The branch of the current or else the newest message. Older exports have no branches."""
    by_id = {message.uuid: message for message in chat.chat_messages}
    parents = {name: message.parent_message_uuid for name, message in by_id.items()}
    if by_id.keys().isdisjoint(parents.values()):
        return chat.chat_messages
    leaf = chat.current_leaf_message_uuid
    if leaf not in by_id:
        inner = set(parents.values())
        leaves = [name for name in reversed(by_id) if name not in inner]
        leaf = max(leaves, key=lambda name: by_id[name].created_at or "", default=None)
    return [by_id[name] for name in turns.branch_to(leaf, parents)]
