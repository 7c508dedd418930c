"""The table of formats, and telling which one a file has.

Its content decides, so that a pipe reads as a named file does. Only notes go by the name too,
since any text could be notes.
"""

import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePath
from typing import IO, Any, TypeVar

from msgspec import Struct

from reverie.protocol import messages
from reverie.protocol.errors import Damaged, InvalidInput
from reverie_engine.importing import (
    chatgpt,
    claude,
    claude_code,
    json_rows,
    mcp_memory,
    notes,
    plain,
    rows,
    table_rows,
)
from reverie_engine.importing.rows import MAX_ROW_CHARACTERS, BadRow, LeftOut, Read, Row, Unreadable
from reverie_engine.storage.packing import MAGIC

R = TypeVar("R")

MAX_UNZIPPED_BYTES = 4 << 30
_HEAD_LINES = 30  # not counting empty ones
_ARRAY = re.compile(r"\[\s*([\[\]{\"]|null|$)")
_CONVERSATIONS = re.compile(r"(?:.*/)?conversations(?:-\d+)?\.json")


class JsonFormat(Struct):
    recognises: Callable[[dict[str, Any]], bool]
    read: Callable[[Iterable[Row | BadRow]], Iterator[Read]]


# The first that recognises one of a file's first objects is taken.
JSON_FORMATS = {
    "chatgpt": JsonFormat(chatgpt.recognises, chatgpt.read),
    "claude": JsonFormat(claude.recognises, claude.read),
    "claude-code": JsonFormat(claude_code.recognises, claude_code.read),
    "mcp-memory": JsonFormat(mcp_memory.recognises, mcp_memory.read),
    "mem0": JsonFormat(plain.is_mem0, plain.read),
    "langchain": JsonFormat(messages.is_langchain, plain.read),
    "messages": JsonFormat(plain.is_message, plain.read),
    "json": JsonFormat(plain.is_memory, plain.read),
}
NOTES = {"markdown": notes.from_markdown, "text": notes.from_text}
NAMES = [*JSON_FORMATS, "csv", *NOTES, "hrm"]
EDITED = {*NOTES, "mcp-memory"}  # a file of these is changed in place, and not only added to
BY_SUFFIX = {".md": "markdown", ".markdown": "markdown", ".txt": "text"}
_OTHER_MEMBERS = {"memories.json": "Claude's own memories.json, which you can unpack and import"}
_UNKNOWN = (
    f"this is in none of the formats: {', '.join(NAMES)}. A table or a JSON row needs a `content` "
    "column or field. For notes, add --format text"
)


class Source:
    """One file's rows, in order. A fault that hides the rest of the file is the last `BadRow`."""

    def __init__(
        self,
        file: io.BufferedReader,
        path: str | None = None,
        *,
        encoding: str | None = None,
        format: str | None = None,
    ) -> None:
        self.format = format  # once the first row has been read, what it turned out to be
        self._file, self._path, self._encoding = file, path, encoding
        self._suffix = PurePath(path or "").suffix.lower()

    def __iter__(self) -> Iterator[Read]:
        return _up_to_fault(self._read())

    def _read(self) -> Iterator[Read]:
        try:
            start = self._file.peek(len(MAGIC))
            if start.startswith(MAGIC) or self.format == "hrm":
                yield from self._hrm()
            elif start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
                yield from self._zip()
            else:
                yield from self._text(_lines(self._file, self._encoding))
        except (_Unknown, Damaged) as error:
            yield BadRow(1, str(error))

    def _hrm(self) -> Iterator[Row]:
        from reverie_engine.hrm.export import accepted_events
        from reverie_engine.storage import hrm_file

        self.format = "hrm"
        hrm = hrm_file.read(self._file, "this .hrm file").hrm
        return itertools.starmap(Row, enumerate(accepted_events(hrm, with_vectors=True), 1))

    def _zip(self) -> Iterator[Read]:
        """Nothing is unpacked, and `zipfile` reads no more of a member than its stated size."""
        if not self._file.seekable():
            raise _Unknown("a ZIP cannot be read from a pipe: name the file")
        try:
            with zipfile.ZipFile(self._file) as archive:
                members = [one for one in archive.infolist() if not one.is_dir()]
                chats = [one for one in members if _CONVERSATIONS.fullmatch(one.filename)]
                if not chats:
                    raise _Unknown("this ZIP has no conversations.json. Unpack other files first")
                if sum(one.file_size for one in chats) > MAX_UNZIPPED_BYTES:
                    raise _Unknown(f"this ZIP's chats expand past {MAX_UNZIPPED_BYTES >> 30} GiB")
                others = (one.filename for one in members if one not in chats)
                yield from (
                    LeftOut(_OTHER_MEMBERS.get(name, "other files in the ZIP")) for name in others
                )
                for member in sorted(chats, key=lambda one: one.filename):
                    with archive.open(member) as file:
                        yield from self._json(json_rows.from_document(_lines(file, self._encoding)))
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise Unreadable(1, f"this ZIP cannot be read: {str(error)[:100]}") from None

    def _text(self, lines: Iterator[str]) -> Iterator[Read]:
        head = _head(lines)
        everything = itertools.chain(head, lines)
        filled = [line.strip() for line in head if line.strip()]
        if not filled:
            self.format = self.format or BY_SUFFIX.get(self._suffix)  # notes may have been emptied
            return iter(())
        self.format = self.format or self._guess(head, filled)
        if self.format in NOTES:
            return NOTES[self.format](everything, self._path)
        if self.format == "csv":
            if (header := table_rows.find_header(head)) is None:
                raise _Unknown("no line among the first 30 names a `content` column")
            return plain.read(_up_to_fault(table_rows.from_table(everything, header)))
        opening = "".join(filled[:8])[:MAX_ROW_CHARACTERS]
        whole = (
            _ARRAY.match(opening) or _opens_long_object(filled) or json_rows.opens_results(opening)
        )
        return self._json((json_rows.from_document if whole else json_rows.from_lines)(everything))

    def _guess(self, head: list[str], filled: list[str]) -> str | None:
        """None for JSON, whose objects tell the rest."""
        by_name = BY_SUFFIX.get(self._suffix)
        if by_name == "markdown":
            return by_name
        if filled[0].startswith("{") or (
            _ARRAY.match(filled[0]) and not filled[0].startswith("[[")
        ):
            return None
        header = table_rows.find_header(head)
        if header and (self._suffix in (".csv", ".tsv") or not table_rows.may_be_prose(header)):
            return "csv"
        if any(line.startswith(('{"', "[[{", '[["')) for line in filled) and not by_name:
            return None
        if by_name or (not self._suffix and filled[0].startswith(("# ", "## ", "- ", "---"))):
            return by_name or "markdown"
        raise _Unknown(f"{_UNKNOWN}. If it is not UTF-8, add such as --encoding utf-16")

    def _json(self, items: Iterator[Row | BadRow]) -> Iterator[Read]:
        head, items = list[Row | BadRow](), _up_to_fault(items)
        while self.format is None and len(head) < _HEAD_LINES and (item := next(items, None)):
            head.append(item)
            self.format = _format_of(item.fields) if isinstance(item, Row) else None
        if self.format is None and any(isinstance(item, Row) for item in head):
            raise _Unknown(_UNKNOWN)
        self.format = self.format or "json"
        if self.format not in JSON_FORMATS:
            raise _Unknown(f"this is JSON, and not {self.format}")
        yield from JSON_FORMATS[self.format].read(itertools.chain(_drained(head), items))


class _Unknown(InvalidInput):
    """Nothing of the file can be read."""


def _up_to_fault(rows: Iterator[R]) -> Iterator[R | BadRow]:
    """As a row, the fault does not take with it those that a reader is holding back."""
    try:
        yield from rows
    except Unreadable as error:
        yield BadRow(error.line, f"{error}. The rest of the file was not read")


def _format_of(item: dict[str, Any]) -> str | None:
    if name := plain.wrapped_in(item):
        inner = (_format_of(one) for one in item[name][:_HEAD_LINES] if isinstance(one, dict))
        known = (found for found in inner if found and JSON_FORMATS[found].read is plain.read)
        return next(known, None if item[name] else "json")
    return next((name for name, own in JSON_FORMATS.items() if own.recognises(item)), None)


def _drained(items: list[Row | BadRow]) -> Iterator[Row | BadRow]:
    """So that a large first conversation is not held to the end."""
    while items:
        yield items.pop(0)


def _lines(file: IO[bytes], encoding: str | None) -> Iterator[str]:
    """Each line, with any line end as `\\n`. One that is too long for a row comes in pieces."""
    try:
        # Bytes that do not decode are kept, for `as_utf8` to refuse only the rows that hold them.
        text = io.TextIOWrapper(file, encoding or "utf-8-sig", "surrogateescape")
    except LookupError:
        raise InvalidInput(f"--encoding: {encoding!r} is not a text encoding") from None
    number = 1
    try:
        while line := text.readline(MAX_ROW_CHARACTERS + 1):
            yield line.removeprefix("\ufeff")  # files that were joined have one each
            number += line.endswith("\n")
    except UnicodeError:
        raise Unreadable(number, rows.UNDECODABLE) from None
    finally:
        if not file.closed:
            text.detach()  # the file is the caller's to close


def _head(lines: Iterator[str]) -> list[str]:
    head: list[str] = []
    filled = size = 0
    for line in lines:
        head.append(line)
        filled += not line.isspace()
        size += len(line)
        if filled == _HEAD_LINES or size > MAX_ROW_CHARACTERS:
            break
    return head


def _opens_long_object(filled: list[str]) -> bool:
    """Whether the first object goes on in the next line, as a broken row of JSON Lines does not."""
    first, second = [*filled, ""][:2]
    return first.startswith("{") and not first.endswith("}") and second.startswith(('"', "}"))
