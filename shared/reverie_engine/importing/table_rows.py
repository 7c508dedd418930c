"""Rows from CSV and its kin, as spreadsheets save them."""

import csv
import itertools
import re
from collections.abc import Iterator
from typing import Any, Self

from msgspec import Struct

from reverie.protocol.errors import InvalidInput
from reverie.protocol.limits import MAX_METADATA_DEPTH
from reverie_engine.importing import rows
from reverie_engine.importing.rows import BadRow, Row, Unreadable, as_utf8, field_named
from reverie_engine.text import spellings

_SEPARATORS = ",;\t|"
_MAX_HEADER_CHARACTERS = 1 << 16
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|average):?", re.IGNORECASE)
_FIGURE = re.compile(r"-?[\d.,]+%?")
_METADATA_COLUMN = re.compile(r"metadata\.(.+)", re.IGNORECASE)


class Header(Struct):
    line: int
    separator: str
    names: list[str]


def find_header(head: list[str]) -> Header | None:
    """The line that names the most fields, with the separator under which it does."""
    hint = _EXCEL_HINT.fullmatch(head[0])
    best, most = None, 0
    for number, line in enumerate(head, 1):
        if line.isspace() or len(line) > _MAX_HEADER_CHARACTERS:
            continue
        for separator in hint[1] if hint and hint[1] not in '" ' else _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [cell.strip() for cell in cells]
            fields = {field_named(name) for name in names} - {None}
            if fields & {"content", "memory_id"} and len(fields) > most:
                best, most = Header(number, separator, names), len(fields)
    return best


def may_be_prose(header: Header) -> bool:
    """As a sentence is that lists "content" among other things."""
    wordy = any(len(name.split()) > 3 or name.endswith(".") for name in header.names)
    return wordy and sum(map(bool, map(field_named, header.names))) == 1


def from_table(lines: Iterator[str], header: Header) -> Iterator[Row | BadRow]:
    """The rows below the header. Empty rows, and repeats of the header, are skipped."""
    columns = _Columns(header)
    feed = _Feed(itertools.islice(lines, header.line, None), header.line)
    csv.field_size_limit(max(csv.field_size_limit(), rows.MAX_ROW_CHARACTERS))
    records = csv.reader(feed, delimiter=header.separator, skipinitialspace=True, strict=True)
    while True:
        line = feed.start_row()
        try:
            cells = [cell.strip() for cell in next(records)]
            if any(cells) and (cells != header.names or len(cells) == 1):
                yield Row(line, columns.fields(cells))
            continue
        except StopIteration:
            return
        except csv.Error:
            reason = 'a quote is unclosed or out of place; inside a quoted cell, write it as ""'
        except InvalidInput as error:
            reason = str(error)
        span = f" (the row ends on line {feed.line})" if feed.line > line else ""
        yield BadRow(line, reason + span)


class _Feed:
    """Lines for the CSV parser: counted, and with a bound on those of one row."""

    def __init__(self, lines: Iterator[str], line: int) -> None:
        self.line = line
        self._lines = lines
        self._size = self._quotes = 0

    def start_row(self) -> int:
        self._size = self._quotes = 0
        return self.line + 1

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        text = next(self._lines)
        self.line += 1
        self._size += len(text)
        self._quotes += text.count('"')
        if self._size > rows.MAX_ROW_CHARACTERS:
            self._skip_row(text)
            raise InvalidInput(rows.TOO_LONG)
        return text

    def _skip_row(self, text: str) -> None:
        while self._quotes % 2 or not text.endswith("\n"):
            if (following := next(self._lines, None)) is None:
                return
            self.line += text.endswith("\n")
            self._quotes += following.count('"')
            text = following


class _Columns:
    def __init__(self, header: Header) -> None:
        self._separator, self._width = header.separator, len(header.names)
        named = max(index for index, name in enumerate(header.names, 1) if name)
        self._names = [name or f"column {n}" for n, name in enumerate(header.names[:named], 1)]
        self._metadata_paths = {
            name: match[1].split(".", MAX_METADATA_DEPTH)
            for name in self._names
            if (match := _METADATA_COLUMN.fullmatch(name))
        }
        seen = set()
        for name in self._names:
            if field := field_named(name) or (name in self._metadata_paths and name):
                if field in seen:
                    raise Unreadable(header.line, f"the header names {field[:40]} twice")
                seen.add(field)
        try:
            as_utf8("".join(self._metadata_paths))
        except InvalidInput as error:
            raise Unreadable(header.line, str(error)) from None

    def fields(self, cells: list[str]) -> dict[str, Any]:
        as_utf8("".join(cells))
        if len(cells) > self._width or any(cells[len(self._names) :]):
            raise InvalidInput(
                f"the row has {len(cells)} cells, and the header names {len(self._names)}. "
                f"Put a text that holds {self._separator!r} in double quotes"
            )
        # Some programs leave out empty cells at the end, but a lone cell is a footer or a fragment.
        if len(cells) == 1 and len(self._names) > 2:
            raise InvalidInput(f"the row has 1 cell, and the header names {len(self._names)}")
        label, *figures = filter(None, cells)
        if figures and _TOTAL.fullmatch(label) and all(map(_FIGURE.fullmatch, figures)):
            raise InvalidInput("this looks like a row of totals. If it is a memory, reword it")
        fields: dict[str, Any] = {}
        metadata: dict[str, str] = {}
        for name, cell in zip(self._names, cells, strict=False):
            if cell:
                (metadata if name in self._metadata_paths else fields)[name] = cell
        if metadata:
            self._merge(metadata, fields)
        return fields

    def _merge(self, cells: dict[str, str], fields: dict[str, Any]) -> None:
        """Adds the `metadata.x` cells to the row's `metadata`."""
        whole = next((name for name in fields if field_named(name) == "metadata"), "metadata")
        fields[whole] = spellings.json_value(fields.get(whole, {}), "metadata")
        for name, cell in cells.items():
            *parents, key = self._metadata_paths[name]
            holder = fields[whole]
            for parent in parents:
                holder = holder.setdefault(parent, {}) if isinstance(holder, dict) else None
            if not isinstance(holder, dict) or key in holder:
                raise InvalidInput(f"{name[:40]} clashes with another metadata column")
            holder[key] = spellings.untyped_cell(cell, decimal_comma=self._separator == ";")
