"""Arguments as models and their clients really send them."""

from functools import cache
from typing import Any

from reverie.protocol.fields import Field, fields_of
from reverie.protocol.views import MAX_K, as_query
from reverie_engine.text import spellings

_PLACEHOLDERS = {"", "null", "none", "undefined", "n/a", "nil"}
_ALIASES = {"id": ["memory_id"], "text": ["content", "query"], "memory": ["content"]}
_ALIASES |= {name: ["k", "limit"] for name in ("k", "limit", "top_k")}
_FREE_TEXT = ("content", "query", "prompt")
# For these, and for any time, 0 is a model's way of leaving the field out.
_NEVER_ZERO = ("k", "limit", "max_tokens", "cursor", "min_similarity", "as_of_seq", "after_seq")


def tidied(arguments: dict[str, Any], request: type) -> dict[str, Any]:
    """With each value in its field's type, and without those that only fill a place."""
    fields, tidy = _fields(request), {}
    for given, value in arguments.items():
        meant = (own for own in _ALIASES.get(given, ()) if own in fields and own not in arguments)
        name = given if given in fields else next(meant, given)
        if name not in fields:
            tidy[name] = value  # for the request to refuse by name
        elif not _is_placeholder(value, fields[name]):
            value = _typed(value, fields[name])
            if not _is_placeholder(value, fields[name]):
                tidy[name] = value
    return tidy


@cache
def _fields(request: type) -> dict[str, Field]:
    return {field.name: field for field in fields_of(request)}


def _typed(value: Any, field: Field) -> Any:
    if field.name in ("query", "prompt") and isinstance(value, str):
        return as_query(value)
    if field.kind == "choice" and isinstance(value, str):
        return value.strip().lower()
    if field.kind == "time" or (field.name == "supersedes" and "[" not in str(value)):
        return value  # one id may hold a comma
    if field.kind == "names" and isinstance(value, str) and value.startswith("['"):
        value = value.replace("'", '"')  # as Python prints a list
    value = spellings.BY_KIND[field.kind](value, field.name)
    if field.kind == "names" and isinstance(value, list):
        return [item for item in value if str(item).strip().lower() not in _PLACEHOLDERS]
    if field.name == "k" and isinstance(value, int | float):
        value = min(value, MAX_K)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _is_placeholder(value: Any, field: Field) -> bool:
    if value is None or value in ([], {}):
        return True
    text = str(value).strip().lower()
    if field.name in _FREE_TEXT:
        return not text
    if field.name in ("simulated", "dreamed"):  # in a revise, false would make a dream a fact
        return value is False or text in _PLACEHOLDERS
    if field.kind == "time" and text.startswith(("1970-01-01t00:00:00", "never", "false")):
        return True
    zero = text in ("0", "0.0", "-1") and (field.kind == "time" or field.name in _NEVER_ZERO)
    return zero or text in _PLACEHOLDERS
