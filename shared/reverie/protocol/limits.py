"""How large a memory's parts may be."""

from typing import Any

import msgspec

from reverie.protocol.errors import InvalidInput

MAX_CONTENT_BYTES = 256 * 1024
MAX_METADATA_BYTES = 16 * 1024
MAX_METADATA_DEPTH = 8
_CONTAINERS = (dict, list)


def check_nested(value: dict[str, Any], field: str) -> None:
    """Raises `InvalidInput` if free-form JSON is too deep or too large."""
    try:
        encoded = msgspec.json.encode(value)
    except RecursionError:
        encoded = None
    if encoded is None or _too_deep(value, encoded):
        raise InvalidInput(f"{field} is nested deeper than {MAX_METADATA_DEPTH} levels")
    _check_size(len(encoded), field, MAX_METADATA_BYTES)


def _too_deep(value: dict[str, Any], encoded: bytes) -> bool:
    if encoded.count(b"{") + encoded.count(b"[") <= MAX_METADATA_DEPTH:
        return False
    level: list[Any] = [value]
    for _ in range(MAX_METADATA_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, _CONTAINERS)
        ]
    return bool(level)


def check_content(content: str) -> None:
    if content.isspace():
        raise InvalidInput("content is empty")
    if len(content) > MAX_CONTENT_BYTES // 6:  # JSON spends at most six bytes on a character
        _check_size(len(msgspec.json.encode(content)) - len('""'), "content", MAX_CONTENT_BYTES)


def _check_size(size: int, field: str, limit: int) -> None:
    if size > limit:
        raise InvalidInput(f"{field} is {size:,} bytes as JSON; the limit is {limit // 1024} KiB")


def pieces_of(text: str) -> list[str]:
    """The text whole, or if a memory cannot hold it, in pieces that one can."""
    if len(msgspec.json.encode(text)) <= MAX_CONTENT_BYTES:
        return [text]
    size = MAX_CONTENT_BYTES // 6
    return [text[start : start + size] for start in range(0, len(text), size)]
