"""Claude Code's transcripts: a line for each message, tool call and piece of bookkeeping."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, field

from reverie.protocol.ids import derived_id
from reverie.protocol.messages import text_of
from reverie_engine.importing import turns
from reverie_engine.importing.rows import BadRow, LeftOut, Read, Row

_BOOKKEEPING = ("summary", "system", "queue-operation", "file-history-snapshot", "attachment")
# What the program adds to the user's turns, or says in the user's name.
_INSERTED = re.compile(
    r"<(system-reminder|ide_\w+|local-command-\w+|command-(?:name|message)|bash-\w+"
    r"|task-notification|user-prompt-submit-hook)>.*?(?:</\1>|\Z)"
    r"|</?command-args>|^\[Request interrupted by user[^]]*]",
    re.DOTALL,
)
_SETTING = re.compile(r"<command-name>/(?:model|effort|config|mcp|resume|rename|theme|export)<")


class _Message(Struct):
    content: list[Any] | str = ""
    model: str | None = None


class _Attachment(Struct, rename="camel"):
    type: str | None = None
    prompt: list[Any] | str = ""
    command_mode: str = "prompt"


class Entry(Struct, rename="camel"):
    type: str | None = None
    uuid: str | None = None
    session_id: str | None = None
    timestamp: str | None = None
    cwd: str | None = None
    message: _Message | str = field(default_factory=_Message)
    attachment: _Attachment = field(default_factory=_Attachment)
    origin: dict[str, Any] | str = {}
    is_sidechain: bool = False
    is_meta: bool = False
    is_compact_summary: bool = False
    is_api_error_message: bool = False


def recognises(item: dict[str, Any]) -> bool:
    if item.get("type") in ("user", "assistant"):
        return isinstance(item.get("message"), dict)
    marks = ("sessionId", "leafUuid", "snapshot")
    return item.get("type") in _BOOKKEEPING and any(mark in item for mark in marks)


def read(items: Iterable[Row | BadRow]) -> Iterator[Read]:
    return turns.each(items, Entry, Transcript().turns)


class Transcript:
    """A resumed session repeats its lines under a new session id, so that is in no turn's id."""

    def __init__(self, session: str = "claude-code") -> None:
        self._session, self._prompt = session, ""

    def turns(self, line: int, entry: Entry) -> Iterator[Row | LeftOut]:
        self._session = entry.session_id or self._session
        role, text = _said(entry)
        if entry.is_sidechain or role is None:
            yield LeftOut("lines of subagents" if entry.is_sidechain else "lines of bookkeeping")
            return
        if role == "user" and text.strip():
            self._prompt = derived_id(f"{entry.uuid or entry.timestamp}/{text}")
        yield from self.turn(line, role, text, entry)

    def turn(self, line: int, role: str, text: str, entry: Entry) -> Iterator[Row | LeftOut]:
        """An answer is known by its prompt, since a hook gets the last one before it has a line."""
        return turns.turn(
            line,
            f"claude-code/{self._prompt}/{role}",
            role,
            text,
            conversation=self._session,
            ts=entry.timestamp,
            project=entry.cwd,
        )


def _said(entry: Entry) -> tuple[str | None, str]:
    """The speaker and the text. The speaker is None if it is the program."""
    message, queued = entry.message, entry.attachment
    if entry.is_meta or entry.is_compact_summary or entry.is_api_error_message:
        return None, ""
    if isinstance(entry.origin, dict) and entry.origin.get("kind", "human") != "human":
        return None, ""
    if (queued.type, queued.command_mode) == ("queued_command", "prompt"):
        message = _Message(queued.prompt)  # typed while the assistant was at work
    elif entry.type not in ("user", "assistant"):
        return None, ""
    if isinstance(message, str) or message.model == "<synthetic>":
        return None, ""
    text = text_of(message.content)
    if not text and message.content:
        return ("user", words) if (words := _correction(message)) else ("tool", "")
    if entry.type == "assistant":
        return "assistant", text
    typed = _INSERTED.sub("", text)
    return ("user", typed) if typed.strip() and not _SETTING.search(text) else (None, "")


def _correction(message: _Message) -> str:
    """What the user typed in refusing a tool call, which is filed as the tool's result."""
    results = (text_of(part.get("content")) for part in message.content if isinstance(part, dict))
    refusals = (text for text in results if text.startswith("The user doesn't want to proceed"))
    return next(refusals, "").partition("the user said:")[2].strip()
