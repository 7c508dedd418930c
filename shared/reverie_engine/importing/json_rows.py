"""Rows from JSON Lines, and from JSON whose rows do not keep to a line each. Both are streamed."""

import re
from collections.abc import Iterator

from reverie.protocol.decoding import decode
from reverie.protocol.errors import InvalidInput
from reverie_engine.importing import rows
from reverie_engine.importing.rows import MAX_ROW_CHARACTERS, BadRow, Row, Unreadable

# A string that is never closed ends with its line, which keeps the scan linear.
_STRING = r'"(?:[^"\\\n]+|\\.)*+"?'
_BETWEEN_ROWS = re.compile(r"[\s,]*")
_SCALAR = re.compile(_STRING + r"|.[^,\[\]{}\n]*")
_NEXT_MARK = re.compile(r'[^"\[\]{}]*+(?:([\[{])|([\]}])|' + _STRING + ")")


def from_lines(lines: Iterator[str]) -> Iterator[Row | BadRow]:
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_ROW_CHARACTERS:
            while not line.endswith("\n"):
                line = next(lines, "\n")
            yield BadRow(number, rows.TOO_LONG)
        elif text := line.strip():
            yield _row(number, text.removesuffix(","))


def from_document(lines: Iterator[str], *, wrapped: bool = False) -> Iterator[Row | BadRow]:
    """The items of arrays, and objects outside any. One that is not valid JSON spoils no other.

    If `wrapped`, the rows are the first array inside an object, and nothing else is.
    """
    window = _Window(lines)
    while wrapped and window.next_character() != "[":
        window.take(1)
    in_array = False
    while first := window.next_character():
        line = window.line
        if first == ("]" if in_array else "["):
            in_array = not in_array
            window.take(1)
            if wrapped and not in_array:
                return
            continue
        row = _row(line, window.take(window.value_length()))
        if isinstance(row, BadRow) and window.line > line:
            row.reason += f" (the row ends on line {window.line})"
        yield row
    if in_array:
        yield BadRow(window.line, "the array has no closing ]: the file may be cut short")


def _row(line: int, text: str) -> Row | BadRow:
    try:
        value = decode(rows.as_utf8(text), object)
    except InvalidInput as error:
        return BadRow(line, str(error))
    if not isinstance(value, dict):
        return BadRow(line, 'a row must be a JSON object, such as {"content": "..."}')
    return Row(line, value)


class _Window:
    """The text that comes next: always enough to hold a whole row."""

    def __init__(self, lines: Iterator[str]) -> None:
        self.line = 1
        self._lines = lines
        self._text, self._at = "", 0

    def take(self, length: int) -> str:
        taken = self._text[self._at : self._at + length]
        self._at += length
        self.line += taken.count("\n")
        return taken

    def next_character(self) -> str:
        """The first one after any spaces and commas, which is left in place; empty at the end."""
        while True:
            self._fill()
            gap = _BETWEEN_ROWS.match(self._text, self._at)
            if not (gap and self.take(len(gap[0]))):
                return self._text[self._at : self._at + 1]

    def value_length(self) -> int:
        text, start = self._text, self._at
        if text[start] not in "[{" and (scalar := _SCALAR.match(text, start)):
            return len(scalar[0])
        depth, at, limit = 0, start, start + MAX_ROW_CHARACTERS
        while mark := _NEXT_MARK.match(text, at, limit):
            at = mark.end()
            depth += bool(mark[1]) - bool(mark[2])
            if not depth:
                return at - start
        unclosed = "not valid JSON: a bracket or a quote in this row is never closed"
        raise Unreadable(self.line, rows.TOO_LONG if len(text) > limit else unclosed)

    def _fill(self) -> None:
        size = len(self._text) - self._at
        if size > MAX_ROW_CHARACTERS:
            return
        more = []
        while size <= 2 * MAX_ROW_CHARACTERS and (line := next(self._lines, None)) is not None:
            more.append(line)
            size += len(line)
        if more:
            self._text, self._at = "".join([self._text[self._at :], *more]), 0
