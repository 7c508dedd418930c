"""What every format yields, and the limit and the names that they share."""

import re
from functools import lru_cache
from typing import Any

from msgspec import Struct

from reverie.protocol.errors import InvalidInput
from reverie.protocol.events import KINDS, RESERVED_KINDS

# Room for the largest valid event, even with every character of its text escaped.
MAX_ROW_CHARACTERS = 2 << 20
TOO_LONG = f"the row is longer than {MAX_ROW_CHARACTERS:,} characters"
MAX_ITEM_BYTES = 32 << 20  # of one JSON value, which may be a whole conversation
UNDECODABLE = (
    "the text is not in the expected encoding. Save the file as UTF-8, or name its encoding, "
    "such as --encoding cp1252 or --encoding utf-16"
)


class Row(Struct, gc=False):
    line: int  # where it starts
    fields: dict[str, Any]
    # Of a turn whose chat has no name: the fields of that chat's first turns.
    opening: list[dict[str, Any]] | None = None


class BadRow(Struct, gc=False):
    line: int
    reason: str


class LeftOut(Struct, gc=False):
    """Something in the file that is no memory, to be counted in the report."""

    what: str  # in the plural


Read = Row | BadRow | LeftOut


class Unreadable(InvalidInput):
    """A fault after which the next row cannot be found."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(reason)
        self.line = line


def as_utf8(text: str) -> bytes:
    """The bytes, or `InvalidInput` if the text holds some that could not be decoded."""
    try:
        return text.encode()
    except UnicodeError:
        raise InvalidInput(UNDECODABLE) from None


def field_named(name: str) -> str | None:
    """The field that a name such as `Memory ID` or `memoryId` stands for, if any."""
    return _field_named(name) if len(name) < 100 else None


@lru_cache(maxsize=1024)
def _field_named(name: str) -> str | None:
    return _FIELDS.get(squeezed(name))


def squeezed(name: str) -> str:
    return re.sub(r"[\s_\ufeff-]", "", name).lower()


_FIELDS = {"kind": "kind"} | {
    squeezed(field): field
    for name, kind in KINDS.items()
    if name not in RESERVED_KINDS
    for field in kind.__struct_fields__
}
