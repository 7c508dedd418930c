"""Rows to checked events, each with an id that the same data always gets again."""

import io
import unicodedata
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from reverie.protocol.decoding import convert
from reverie.protocol.errors import InvalidInput
from reverie.protocol.events import KINDS, Event, check_appendable, check_lifetime, moment_of
from reverie.protocol.fields import fields_of
from reverie.protocol.ids import derived_id, key_of
from reverie_engine.embedding.vectors import compact_embedding
from reverie_engine.hrm.columns import KeyIndex
from reverie_engine.importing import spellings
from reverie_engine.importing.dates import DateOrder, time_text
from reverie_engine.importing.formats import read_rows
from reverie_engine.importing.rows import BadRow, field_named

_MAX_IGNORED_NAMES = 20
_canonical = msgspec.json.Encoder(order="sorted").encode


class ReadyEvent(Struct, gc=False):
    line: int
    data: bytes  # JSON, with `kind` and `event_id`


class EventReader:
    """One file's events."""

    def __init__(
        self,
        file: io.BufferedReader,
        *,
        encoding: str | None = None,
        date_order: DateOrder | None = None,
    ) -> None:
        self.ignored: list[str] = []  # the first names that are no field of any event
        self._rows = read_rows(file, encoding)
        self._date_order = date_order
        self._spellings: dict[str, dict[str, spellings.Spelling]] = {}
        self._repeats = KeyIndex("repeats")

    def __iter__(self) -> Iterator[ReadyEvent | BadRow]:
        for row in self._rows:
            try:
                yield row if isinstance(row, BadRow) else self._ready(row.line, row.fields)
            except InvalidInput as error:
                yield BadRow(row.line, str(error))

    def _ready(self, line: int, row: dict[str, Any]) -> ReadyEvent:
        given = self._known_fields(row)
        kind = str(given.pop("kind", "remember")).strip().lower()
        if kind not in KINDS:
            raise InvalidInput(f"unknown kind {kind[:40]!r}; the kinds are {', '.join(KINDS)}")
        check_appendable(kind)
        if kind not in self._spellings:
            self._spellings[kind] = _spellings_of(KINDS[kind], self._date_order)
        read = self._spellings[kind]
        values = {name: read[name](value, name) for name, value in given.items() if name in read}
        for name in given.keys() - read.keys():
            self._ignore(name)
        event = convert(values, KINDS[kind])
        event.check()
        if event.event_id is None and (ts := moment_of(event.ts, "ts")) is not None:
            check_lifetime(event, ts)  # with an id, it may be an export, which is taken as it was
        compact_embedding(event)
        fields = {"kind": kind} | msgspec.to_builtins(event)
        if event.event_id is None:
            fields["event_id"] = self._next_id(_fingerprint(fields))
        return ReadyEvent(line, msgspec.json.encode(fields))

    def _known_fields(self, row: dict[str, Any]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for name, value in row.items():
            if (field := field_named(name)) is None:
                self._ignore(name)
            elif value not in (None, ""):
                if field in fields:
                    raise InvalidInput(f"the row gives {field} twice")
                fields[field] = value
        return fields

    def _ignore(self, name: str) -> None:
        if len(self.ignored) < _MAX_IGNORED_NAMES and name[:40] not in self.ignored:
            self.ignored.append(name[:40])

    def _next_id(self, fingerprint: bytes) -> str:
        earlier = self._repeats.get(fingerprint) or 0
        self._repeats.put(fingerprint, earlier + 1)
        return derived_id(f"import/{fingerprint.hex()}/{earlier}")


def _fingerprint(fields: dict[str, Any]) -> bytes:
    """A hash of what the row says. If this changes, files that were imported go in again."""
    said = {
        name: value.strip() if isinstance(value, str) else value
        for name, value in fields.items()
        if name not in ("agent_id", "schema_version")
        and (fields["kind"] != "remember" or value not in ([], {}))  # in a revise, empty clears
    }
    data = _canonical(said)
    return key_of(data if data.isascii() else unicodedata.normalize("NFC", data.decode()).encode())


def _spellings_of(kind: type[Event], order: DateOrder | None) -> dict[str, spellings.Spelling]:
    """How to read each field. It follows from the type, so a new kind needs nothing here."""
    by_kind = spellings.BY_KIND | {"time": partial(time_text, order=order)}
    found = {field.name: by_kind[field.kind] for field in fields_of(kind)}
    return found | dict.fromkeys(found.keys() & {"content"}, spellings.as_written)
