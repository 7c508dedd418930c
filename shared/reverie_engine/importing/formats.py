"""Telling a file's format from its first bytes, so that a pipe reads as a named file does."""

import io
import itertools
import re
from collections.abc import Iterator

from reverie.protocol.errors import Damaged, InvalidInput
from reverie_engine.importing import chats, json_rows, rows, table_rows
from reverie_engine.importing.rows import MAX_ROW_CHARACTERS, BadRow, Row, Unreadable
from reverie_engine.storage.packing import MAGIC

_HEAD_LINES = 30  # not counting empty ones
_ARRAY = re.compile(r"\[\s*([\[\]{\"\d]|null|$)")
_RESULTS = re.compile(r'\{\s*"results"\s*:\s*\[')  # as mem0 gives them, in any number
_UNKNOWN = (
    "this is neither JSON nor a table with a `content` column. If it is not UTF-8, "
    "name its --encoding"
)


def read_rows(file: io.BufferedReader, encoding: str | None = None) -> Iterator[Row | BadRow]:
    """The file's rows in order. A fault that hides the rest of the file is the last `BadRow`."""
    return chats.adapted(_rows_as_written(file, encoding))


def _rows_as_written(file: io.BufferedReader, encoding: str | None) -> Iterator[Row | BadRow]:
    try:
        # A binary format goes here, by its magic number. Anything else is text.
        if file.peek(len(MAGIC)).startswith(MAGIC):
            yield from _hrm_rows(file)
        else:
            yield from _text_rows(_lines(file, encoding))
    except Unreadable as error:
        yield BadRow(error.line, f"{error}. The rest of the file was not read")
    except Damaged as error:
        yield BadRow(1, str(error))


def _hrm_rows(file: io.BufferedReader) -> Iterator[Row]:
    from reverie_engine.hrm.export import accepted_events
    from reverie_engine.storage import hrm_file

    hrm = hrm_file.read(file, "this .hrm file").hrm
    return itertools.starmap(Row, enumerate(accepted_events(hrm, with_vectors=True), 1))


def _lines(file: io.BufferedReader, encoding: str | None) -> Iterator[str]:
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


def _text_rows(lines: Iterator[str]) -> Iterator[Row | BadRow]:
    head = _head(lines)
    everything = itertools.chain(head, lines)
    filled = [line.strip() for line in head if line.strip()]
    if not filled:
        return json_rows.from_lines(everything)
    if _RESULTS.match("".join(filled[:3])):
        return json_rows.from_document(everything, wrapped=True)
    if _ARRAY.match(filled[0]) or _opens_long_object(filled):
        return json_rows.from_document(everything)
    if not filled[0].startswith("{") and (header := table_rows.find_header(head)):
        return table_rows.from_table(everything, header)
    if any(line.startswith('{"') for line in filled) or filled[0].startswith("{"):
        return json_rows.from_lines(everything)
    try:
        rows.as_utf8(filled[0])
    except InvalidInput:
        raise Unreadable(1, rows.UNDECODABLE) from None
    raise Unreadable(1, _UNKNOWN)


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
