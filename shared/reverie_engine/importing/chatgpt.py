"""ChatGPT's export: conversations that are each a tree of messages."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, field

from reverie.protocol.messages import text_of
from reverie_engine.importing import turns
from reverie_engine.importing.rows import BadRow, LeftOut, Read, Row

# Its interface draws what stands between these private characters. Only an entity has words.
_WIDGET = re.compile("\ue200([^\ue200\ue201]*)\ue201|[\ue203-\ue206]|【\\d+(?::\\d+)?†[^【】]*】")
_ENTITY = re.compile('entity\ue202\\["[^"]*", ?"([^"]*)"')


class _Author(Struct):
    role: str = "system"


class _Content(Struct):
    content_type: str = "text"
    parts: list[Any] = []


class _Message(Struct):
    author: _Author = field(default_factory=_Author)
    content: _Content = field(default_factory=_Content)
    create_time: float | str | None = None
    recipient: str = "all"
    channel: str = "final"
    metadata: dict[str, Any] = {}


class _Node(Struct):
    message: _Message | None = None
    parent: str | None = None


class _Conversation(Struct):
    mapping: dict[str, _Node]
    current_node: str | None = None
    conversation_id: str | None = None
    id: str | None = None
    title: str | None = None
    create_time: float | str | None = None


def recognises(item: dict[str, Any]) -> bool:
    return isinstance(item.get("mapping"), dict) and "content" not in item


def read(items: Iterable[Row | BadRow]) -> Iterator[Read]:
    return turns.each(items, _Conversation, _turns)


def _turns(line: int, chat: _Conversation) -> Iterator[Read]:
    parents = {name: node.parent for name, node in chat.mapping.items()}
    branch = turns.branch_to(
        chat.current_node if chat.current_node in parents else _last(chat), parents
    )
    others = chat.mapping.keys() - set(branch)
    yield from (LeftOut(turns.OTHER_BRANCHES) for name in others if chat.mapping[name].message)
    conversation = chat.conversation_id or chat.id or f"{chat.create_time}/{chat.title}"[:200]
    ts = chat.create_time
    for name in branch:
        if (message := chat.mapping[name].message) is None:
            continue
        ts = message.create_time or ts
        if message.metadata.get("attachments"):
            yield LeftOut(turns.ATTACHMENTS)
        text = _WIDGET.sub(_words_of, text_of(message.content.parts))
        yield from turns.turn(
            line,
            f"chatgpt/{conversation}/{name}",
            _role(message),
            text,
            conversation=conversation,
            ts=ts,
            title=chat.title,
        )


def _last(chat: _Conversation) -> str | None:
    """The newest leaf, for an export that names no current one."""
    inner = {node.parent for node in chat.mapping.values()}
    leaves = {name: node.message for name, node in chat.mapping.items() if name not in inner}
    times = {name: getattr(message, "create_time", 0) for name, message in leaves.items()}
    return max(
        reversed(times),
        key=lambda name: times[name] if isinstance(times[name], float) else 0,
        default=None,
    )


def _role(message: _Message) -> str:
    marks = ("is_visually_hidden_from_conversation", "is_user_system_message")
    if any(map(message.metadata.get, marks)) or message.content.content_type.endswith("_context"):
        return "system"
    spoken = message.content.content_type in ("text", "multimodal_text")
    to_user = message.recipient == "all" and message.channel != "analysis"
    return message.author.role if spoken and to_user else "tool"


def _words_of(widget: re.Match[str]) -> str:
    entity = _ENTITY.match(widget[1] or "")
    return entity[1] if entity else ""
