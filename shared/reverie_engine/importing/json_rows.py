"""Objects from JSON Lines, and from JSON that does not keep to a line each. Both are streamed."""

import re
from collections.abc import Iterator

from reverie.protocol.decoding import decode
from reverie.protocol.errors import InvalidInput
from reverie_engine.importing import rows
from reverie_engine.importing.rows import MAX_ITEM_BYTES, BadRow, Row, Unreadable

_TOO_LONG = f"the row is longer than {MAX_ITEM_BYTES >> 20} MiB"
_LOOKAHEAD = 1 << 20
# A string that is never closed ends with its line, which keeps the scan linear.
_STRING = rb'"(?:[^"\\\n]+|\\.)*+"?'
_BETWEEN_ROWS = re.compile(rb"[\s,]*")
_SCALAR = re.compile(_STRING + rb"|.[^,\[\]{}\n]*")
_UP_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|' + _STRING + rb")*+(?:([\[{])|([\]}]))")
# An object whose `results` come after nothing but plain values, as mem0 gives them in any number.
_RESULTS = re.compile(rb'\{(?:[^"\[\]{}]++|(?!"results"\s*:)' + _STRING + rb')*+"results"\s*:\s*\[')
_ESCAPE = re.compile(rb"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)", re.IGNORECASE)


def opens_results(text: str) -> bool:
    found = _RESULTS.match(_encoded(text))
    return found is not None and b'"content"' not in found[0]


def from_lines(lines: Iterator[str]) -> Iterator[Row | BadRow]:
    """A long line comes in pieces."""
    for number, piece in enumerate(lines, 1):
        line = bytearray(_encoded(piece))
        while not piece.endswith("\n"):
            piece = next(lines, "\n")
            line += _encoded(piece) if len(line) <= MAX_ITEM_BYTES else b""
        if len(line) > MAX_ITEM_BYTES:
            yield BadRow(number, _TOO_LONG)
        elif not line.isspace():
            yield _row(number, bytes(line.rstrip().removesuffix(b",")))


def from_document(lines: Iterator[str]) -> Iterator[Row | BadRow]:
    """The items of arrays, and objects outside any. One that is not valid JSON spoils no other.

    A long list of `results` comes item by item, and then its object with the list empty.
    """
    window = _Window(lines)
    while first := window.next_character():
        if first == b"[":
            window.take(1)
            yield from _items(window)
        elif (start := window.match(_RESULTS)) and b'"content"' not in start:
            window.take(len(start))
            yield from _items(window)
            if window.next_character():
                window.put_back(start + b"]" + b"," * (window.next_character() != b"}"))
                yield _next_row(window)
        else:
            yield _next_row(window)


def _items(window: "_Window") -> Iterator[Row | BadRow]:
    while first := window.next_character():
        if first == b"]":
            window.take(1)
            return
        yield _next_row(window)
    yield BadRow(window.line, "the array has no closing ]: the file may be cut short")


def _next_row(window: "_Window") -> Row | BadRow:
    line = window.line
    row = _row(line, window.take(window.value_length()))
    if isinstance(row, BadRow) and window.line > line:
        row.reason += f" (the row ends on line {window.line})"
    return row


def _row(line: int, data: bytes) -> Row | BadRow:
    try:
        value = _decoded(data)
    except InvalidInput as error:
        return BadRow(line, str(error))
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = {"messages": value}
    if not isinstance(value, dict):
        return BadRow(line, 'a row must be a JSON object, such as {"content": "..."}')
    return Row(line, value)


def _decoded(data: bytes) -> object:
    try:
        return decode(data, object)
    except InvalidInput:
        rows.as_utf8(data.decode(errors="surrogateescape"))
        # A program that cuts a text by UTF-16 units can leave half of an emoji.
        return decode(_ESCAPE.sub(lambda one: rb"\ufffd" if one[1] else one[0], data), object)


def _encoded(text: str) -> bytes:
    """What could not be decoded stays invalid, so that only its row is refused."""
    return text.encode(errors="surrogatepass")


class _Window:
    """The bytes that come next. It grows only while one value needs it to."""

    def __init__(self, lines: Iterator[str]) -> None:
        self.line = 1
        self._lines, self._data = lines, bytearray()

    def take(self, length: int) -> bytes:
        with memoryview(self._data) as view:
            taken = bytes(view[:length])
        del self._data[:length]
        self.line += taken.count(b"\n")
        return taken

    def put_back(self, data: bytes) -> None:
        self._data[:0] = data
        self.line -= data.count(b"\n")

    def match(self, pattern: re.Pattern[bytes]) -> bytes:
        found = pattern.match(self._data)
        return bytes(found[0]) if found else b""

    def next_character(self) -> bytes:
        """The first one after any spaces and commas, which is left in place; empty at the end."""
        while True:
            if len(self._data) < _LOOKAHEAD:
                self._read_more()
            if not self.take(len(self.match(_BETWEEN_ROWS))):
                return bytes(self._data[:1])

    def value_length(self) -> int:
        if not self._data.startswith((b"[", b"{")):
            return len(self.match(_SCALAR))
        depth = at = 0
        while at <= MAX_ITEM_BYTES:
            if mark := _UP_TO_BRACKET.match(self._data, at):
                at = mark.end()
                depth += 1 if mark.lastindex == 1 else -1
                if not depth:
                    return at
            elif len(self._data) > MAX_ITEM_BYTES:
                break
            elif not self._read_more():
                unclosed = "not valid JSON: a bracket or a quote in this row is never closed"
                raise Unreadable(self.line, unclosed)
        raise Unreadable(self.line, _TOO_LONG)

    def _read_more(self) -> bool:
        before = len(self._data)
        for line in self._lines:
            self._data += _encoded(line)
            if len(self._data) - before > 2 * _LOOKAHEAD:
                break
        return len(self._data) > before
