"""Rows to checked events, each with an id that the same data always gets again."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from reverie.client import chats
from reverie.protocol.decoding import convert
from reverie.protocol.errors import InvalidInput
from reverie.protocol.events import KINDS, Event, check_appendable, check_lifetime, moment_of
from reverie.protocol.fields import fields_of
from reverie.protocol.row_ids import Fields, RowIds
from reverie_engine.embedding.vectors import compact_embedding
from reverie_engine.hrm.columns import KeyIndex
from reverie_engine.importing.date_orders import DateOrders
from reverie_engine.importing.dates import DateOrder, order_shown, time_text
from reverie_engine.importing.rows import BadRow, LeftOut, Read, Row, field_named
from reverie_engine.text import spellings

_MAX_IGNORED_NAMES = 20


class ReadyEvent(Struct, gc=False):
    line: int
    data: bytes  # JSON, with `kind` and `event_id`


class EventReader:
    """One file's events. `name_chat` gives the conversation of a chat, from its first turns."""

    def __init__(
        self,
        rows: Iterable[Read],
        *,
        date_order: DateOrder | None = None,
        name_chat: Callable[[list[Fields]], str] = chats.name_of,
    ) -> None:
        self.ignored: list[str] = []  # the first names that are no field of any event
        self.left_out = Counter[str]()
        self._date_order, self._orders = date_order, DateOrders()
        self._rows = iter(rows) if date_order else self._orders.settled(iter(rows))
        self._spellings: dict[str, dict[str, spellings.Spelling]] = {}
        self._ids = RowIds(KeyIndex("repeats"))
        self._name_chat = name_chat
        self._opening: list[dict[str, Any]] | None = None  # of the chat that is being read
        self._conversation: str | None = None

    def __iter__(self) -> Iterator[ReadyEvent | BadRow]:
        for row in self._rows:
            if isinstance(row, LeftOut):
                self.left_out[row.what] += 1
                continue
            try:
                yield row if isinstance(row, BadRow) else self._ready(row)
            except InvalidInput as error:
                yield BadRow(row.line, str(error))

    def _ready(self, row: Row) -> ReadyEvent:
        fields = self._checked(row.fields)
        if row.opening:
            fields["conversation"] = self._conversation_of(row.opening, fields)
        if "event_id" not in fields:
            fields["event_id"] = self._ids.next_for(fields)
        return ReadyEvent(row.line, msgspec.json.encode(fields))

    def _conversation_of(self, opening: list[dict[str, Any]], turn: Fields) -> str | None:
        if opening != self._opening:
            valid = []
            for own in opening:
                with suppress(InvalidInput):  # it is reported in its own place
                    valid.append(self._checked(own))
            self._opening, self._conversation = opening, self._name_chat(valid or [turn])
        return self._conversation

    def _checked(self, row: dict[str, Any]) -> Fields:
        given = self._known_fields(row)
        kind = str(given.pop("kind", "remember")).strip().lower()
        if kind not in KINDS:
            raise InvalidInput(f"unknown kind {kind[:40]!r}; the kinds are {', '.join(KINDS)}")
        check_appendable(kind)
        if kind not in self._spellings:
            self._spellings[kind] = _spellings_of(KINDS[kind], self._time)
        read = self._spellings[kind]
        values = {name: read[name](value, name) for name, value in given.items() if name in read}
        for name in given.keys() - read.keys():
            self._ignore(name)
        event = convert(values, KINDS[kind])
        event.check()
        if event.event_id is None and (ts := moment_of(event.ts, "ts")) is not None:
            check_lifetime(event, ts)  # with an id, it may be an export, which is taken as it was
        compact_embedding(event)
        fields: Fields = {"kind": kind} | msgspec.to_builtins(event)
        return fields

    def _time(self, value: object, field: str) -> object:
        order = self._date_order
        if order is None and order_shown(value) == "either":
            order = self._orders.of(field)
        return time_text(value, field, order)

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


def _spellings_of(kind: type[Event], time: spellings.Spelling) -> dict[str, spellings.Spelling]:
    """How to read each field. It follows from the type, so a new kind needs nothing here."""
    by_kind = spellings.BY_KIND | {"time": time}
    found = {field.name: by_kind[field.kind] for field in fields_of(kind)}
    return found | dict.fromkeys(found.keys() & {"content"}, spellings.as_written)
