"""Claude's export: conversations with `chat_messages`."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from reverie.protocol.errors import InvalidInput
from reverie.protocol.messages import text_of
from reverie_engine.importing import notes, turns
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
    """Or, in `memories.json`, what Claude has noted of the user and of each project."""

    chat_messages: list[_Message] | None = None
    conversations_memory: str = ""
    project_memories: dict[str, str] = {}
    uuid: str | None = None
    name: str | None = None
    created_at: str | None = None
    current_leaf_message_uuid: str | None = None


def recognises(item: dict[str, Any]) -> bool:
    return isinstance(item.get("chat_messages"), list) or "conversations_memory" in item


def read(items: Iterable[Row | BadRow]) -> Iterator[Read]:
    return turns.each(items, _Conversation, _turns)


def _turns(line: int, chat: _Conversation) -> Iterator[Read]:
    noted = [*filter(None, [chat.conversations_memory, *chat.project_memories.values()])]
    if chat.chat_messages is None and not noted:
        raise InvalidInput("it has no chat_messages")
    for text in noted:
        yield from notes.from_markdown(iter([text]), None)
    conversation, ts = chat.uuid or f"{chat.created_at}/{chat.name}"[:200], chat.created_at
    messages = chat.chat_messages or []
    active = _active(messages, chat.current_leaf_message_uuid)
    yield from [LeftOut(turns.OTHER_BRANCHES)] * (len(messages) - len(active))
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


def _active(messages: list[_Message], leaf: str | None) -> list[_Message]:
    """The branch of the current or else the newest message. Older exports have no branches."""
    by_id = {message.uuid: message for message in messages}
    parents = {name: message.parent_message_uuid for name, message in by_id.items()}
    if by_id.keys().isdisjoint(parents.values()):
        return messages
    if leaf not in by_id:
        inner = set(parents.values())
        leaves = [name for name in reversed(by_id) if name not in inner]
        leaf = max(leaves, key=lambda name: by_id[name].created_at or "", default=None)
    return [by_id[name] for name in turns.branch_to(leaf, parents)]
