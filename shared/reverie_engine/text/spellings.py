"""Values as people and spreadsheets write them, to the JSON types of an event's fields.

A value of another JSON type is passed on as it is, for the event's own type to judge.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal

from reverie.protocol.decoding import decode
from reverie.protocol.errors import InvalidInput
from reverie.protocol.fields import Kind

_NUMBER = re.compile(r"([+-]?(?:\d{1,30}(?:[.,]\d{0,30})?|[.,]\d{1,30})(?:[eE][+-]?\d\d?)?)\s*(%?)")
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{1,17})?", re.ASCII)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{10,}+={0,2}")
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)


def number(value: object, field: str) -> object:
    if not isinstance(value, str):
        return value
    if not (match := _NUMBER.fullmatch(value.strip())):
        raise InvalidInput(f"{field}: {value[:40]!r} is not a number")
    if _THOUSANDS_OR_DECIMALS.fullmatch(match[1]):
        raise InvalidInput(f"{field}: the comma in {value[:40]!r} is ambiguous. Use a point")
    exact = Decimal(match[1].replace(",", ".")) / (100 if match[2] else 1)
    return int(exact) if exact == int(exact) else float(exact)


def boolean(value: object, field: str) -> object:
    if not isinstance(value, str | int):
        return value
    if (truth := _BOOLEANS.get(str(value).strip().lower())) is None:
        raise InvalidInput(f"{field}: {str(value)[:40]!r} is neither true nor false")
    return truth


def identifier(value: object, field: str) -> object:
    """A number as text. Data frames write 7 as 7.0 in a column that has gaps."""
    if type(value) is float:
        if abs(value) >= 2**53:
            raise InvalidInput(f"{field}: {value} has lost digits. Write the id as text")
        return str(value).removesuffix(".0")
    return str(value) if type(value) is int else value


def identifiers(value: object, field: str) -> object:
    """A list of text from a list, from JSON, or from `a,b`, `a;b` or `a|b`."""
    if isinstance(value, str):
        if not value.lstrip().startswith("["):
            return [name.strip() for name in re.split("[,;|]", value) if name.strip()]
        value = json_value(value, field)
    if type(value) in (int, float):
        value = [value]
    return [identifier(item, field) for item in value] if isinstance(value, list) else value


def json_value(value: object, field: str) -> object:
    if not isinstance(value, str):
        return value
    try:
        return decode(value.encode(), object)
    except InvalidInput as error:
        raise InvalidInput(f"{field}: {error}") from None


def embedding(value: object, field: str) -> object:
    """Text is JSON, unless it is base64 and too long for a word such as `null`."""
    return (
        value if isinstance(value, str) and _BASE64.fullmatch(value) else json_value(value, field)
    )


def as_written(value: object, field: str) -> object:
    return value


Spelling = Callable[[object, str], object]
BY_KIND: dict[Kind, Spelling] = {
    "embedding": embedding,
    "flag": boolean,
    "number": number,
    "names": identifiers,
    "json": json_value,
    "choice": as_written,
    "text": identifier,
}


def untyped_cell(text: str, *, decimal_comma: bool) -> object:
    """A number, a boolean or JSON where nothing is lost by that: `007` and `1.10` stay text."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    has_decimals = decimal_comma and not _THOUSANDS_OR_DECIMALS.fullmatch(text)
    if match := _PLAIN_NUMBER.fullmatch(text.replace(",", ".") if has_decimals else text):
        value = float(match[0]) if match[2] else int(match[0])
        return value if str(value) == match[0] else text
    if text.startswith(("[", "{")):
        with suppress(InvalidInput):
            return decode(text.encode(), object)
    return text
