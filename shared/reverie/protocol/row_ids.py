"""Event ids that the same data always gets again, so that it goes in only once."""

import unicodedata
from typing import Any, Protocol

import msgspec

from reverie.protocol.ids import derived_id, key_of

Fields = dict[str, Any]  # an event as JSON, with its `kind`

_canonical = msgspec.json.Encoder(order="sorted").encode


class Counts(Protocol):
    def get(self, key: bytes, /) -> int | None: ...
    def put(self, key: bytes, count: int, /) -> None: ...


class _FewCounts(dict[bytes, int]):
    def put(self, key: bytes, count: int, /) -> None:
        self[key] = count


class RowIds:
    """For the rows of one file or request. Identical rows are told apart by their number."""

    def __init__(self, counts: Counts | None = None) -> None:
        self._counts: Counts = _FewCounts() if counts is None else counts

    def next_for(self, fields: Fields) -> str:
        key = fingerprint(fields)
        earlier = self._counts.get(key) or 0
        self._counts.put(key, earlier + 1)
        return derived_id(f"import/{key.hex()}/{earlier}")


def fingerprint(fields: Fields) -> bytes:
    """A hash of what the row says. If this changes, files that were imported go in again."""
    said = {
        name: value.strip() if isinstance(value, str) else value
        for name, value in fields.items()
        if name not in ("agent_id", "schema_version")
        and (fields["kind"] != "remember" or value not in ([], {}))  # in a revise, empty clears
    }
    data = _canonical(said)
    return key_of(data if data.isascii() else unicodedata.normalize("NFC", data.decode()).encode())
