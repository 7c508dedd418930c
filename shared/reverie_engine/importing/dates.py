"""Dates as people write them. Nothing is guessed, and nothing comes from today's date or zone."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone
from typing import Literal

from dateutil import parser

from reverie.protocol.errors import InvalidInput
from reverie.protocol.times import format_time, from_datetime, parse_time

DateOrder = Literal["dmy", "mdy"]

_MAX_CHARACTERS = 100
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
_YEAR_FIRST_OR_MONTH_NAME = re.compile(
    r"(?<![\d:+-])\d{4}([./-] ?\d\d?[./-]|\d{4})|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec",
    re.IGNORECASE,
)
_COMPACT = re.compile(r"(19|20)\d{12}")  # as Unix time, this would be the 26th or 27th century
# dateutil reads GMT+1 as POSIX does, an hour behind. JavaScript and people mean an hour ahead.
_ZONE_DECORATION = re.compile(r"(GMT|UTC) ?(?=[+-]\d)|(?<=[+-]\d{4}) \([A-Za-z ]+\)$")
# A part that the text lacks shows as a difference between the two results.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 20))  # noqa: DTZ001


def order_shown(value: object) -> DateOrder | Literal["either"] | None:
    """The order of day and month in a date such as 13/02/2026; None for any other value."""
    parts = _YEAR_LAST.search(value[:_MAX_CHARACTERS]) if isinstance(value, str) else None
    if parts is None or len(parts[4]) == 2 or parts[1] == parts[3]:
        return None
    first, second = int(parts[1]), int(parts[3])
    if max(first, second) > 31 or min(first, second) > 12:
        return None
    return "dmy" if first > 12 else "mdy" if second > 12 else "either"


def time_text(value: object, field: str, order: DateOrder | None) -> object:
    """The time in RFC 3339 and UTC, or None if it is absent."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return value
    if isinstance(value, str) and not _COMPACT.fullmatch(value := value.strip()):
        with suppress(InvalidInput):
            return _formatted(value, field)
    return _formatted(_spelled_out(value, field, order) if isinstance(value, str) else value, field)


def _formatted(value: str | float, field: str) -> str | None:
    moment = parse_time(value, field)
    return None if moment is None else format_time(moment)


def _spelled_out(value: str, field: str, order: DateOrder | None) -> str:
    try:
        if len(value) > _MAX_CHARACTERS:
            raise ValueError(value)
        text = _ZONE_DECORATION.sub(" ", " ".join(value.split()))
        text = _YEAR_LAST.sub(lambda parts: _year_first(parts, order), text)
        if not _YEAR_FIRST_OR_MONTH_NAME.search(text):
            raise ValueError(value)
        first, second = (_PARSER.parse(text, default, tzinfos=_zone) for default in _DEFAULTS)
        if first != second:
            raise InvalidInput("lacks its year, month or day")
        return format_time(from_datetime(first))
    except InvalidInput as error:
        problem = str(error)
    except (ValueError, ArithmeticError):
        problem = "is not a time. Use a form such as 2026-05-15 14:00"
    raise InvalidInput(f"{field}: {value[:40]!r} {problem}")


def _year_first(parts: re.Match[str], order: DateOrder | None) -> str:
    first, second, year = int(parts[1]), int(parts[3]), int(parts[4])
    short_year = len(parts[4]) == 2
    if order is None and (short_year or (first != second and max(first, second) <= 12)):
        raise InvalidInput("is ambiguous. Add --date-order dmy or --date-order mdy")
    day_first = first > 12 if order is None else order == "dmy"
    day, month = (first, second) if day_first else (second, first)
    if order and month > 12:
        raise InvalidInput(f"does not fit --date-order {order}")
    # Made a date here, because dateutil would swap parts that do not fit.
    return date(_YEARS.convertyear(year, not short_year), month, day).isoformat()


def _zone(name: str | None, offset: int | None) -> timezone:
    if name and offset is None:
        raise InvalidInput(f"names the zone {name}. Give its offset, such as +01:00")
    return timezone(timedelta(seconds=offset or 0))


class _Years(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Two digits mean 1969 to 2068, as in POSIX; dateutil's own window moves with today."""
        if century_specified or year >= 100:
            return year
        return year + (1900 if year >= 69 else 2000)


_YEARS = _Years()
_PARSER = parser.parser(_YEARS)
