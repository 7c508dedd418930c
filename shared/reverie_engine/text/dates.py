"""The periods that an English query names: "in May 2023", "on 3 June", "last week".

A month or a year counts only where the words around it make it a date, so "May I ask" and
"port 2023" name nothing. Days begin at midnight in the given zone.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo

from dateutil.relativedelta import relativedelta

from reverie.protocol.times import from_datetime
from reverie_engine.zones import in_zone

Period = tuple[int, int]  # its first microsecond, and the one after its last

MONTHS = "january february march april may june july august september october november december"
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_SEASONS = {"spring": 3, "summer": 6, "fall": 9, "autumn": 9, "winter": 12}
_COUNTS = "a one two three four five six seven eight nine ten eleven twelve"
_MONTH_NUMBER = {name[:3]: number for number, name in enumerate(MONTHS.split(), 1)}
_COUNT = {word: max(number, 1) for number, word in enumerate(_COUNTS.split())} | {"few": 3}
_YEARS_BACK = 10  # a date with no year is that date in each of these
_MAX_PERIODS = 64

_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS.split()) + "|sept"
_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
_YEAR = r"(?:19|20)\d\d"
_UNIT = "day|weekend|week|month|year"
_NUMBER = r"\d{1,3}|" + "|".join(_COUNT)
_LEAD = r"in|on|of|during|since|from|until|till|by|before|after|around|early|mid|late|last|this"
_DATE = re.compile(
    rf"""\b(?:
      (?P<iso>{_YEAR}-\d\d(?:-\d\d)?)
    | (?:(?P<lead>{_LEAD}|next|between|and)[ -])?
      (?:
        (?:(?:the\ )?(?P<day>{_DAY})(?:st|nd|rd|th)?\ (?:of\ )?)?
        (?P<month>{_MONTH}|{"|".join(_SEASONS)})\b\.?
        (?:\ (?P<day_after>{_DAY})(?:st|nd|rd|th)?\b)?
        (?:,?\ ?(?:of\ )?(?P<year>{_YEAR}))?
      | (?P<bare_year>{_YEAR})(?![-.:/]\d)
      | (?P<weekday>{WEEKDAYS.replace(" ", "|")})
      )
    | (?P<near>today|tonight|yesterday|tomorrow|last\ night|this\ (?:morning|afternoon|evening))
    | (?P<ago>{_NUMBER})\ (?P<ago_unit>{_UNIT})s?\ ago
    | (?:past|last)\ (?P<span>{_NUMBER})\ (?P<span_unit>{_UNIT})s
    | (?P<which>last|past|this|next)\ (?P<unit>{_UNIT})(?!\ (?:of|before|after)\b)
    )(?!\w)""",
    re.VERBOSE,
)
_MAY_BE_A_DATE = re.compile(
    rf"\d|\b(?:{_MONTH}|{'|'.join(_SEASONS)}|last|past|this|next|ago|to(?:night|morrow)|\w+day)\b"
)


def named_periods(query: str, clock: int, zone: tzinfo = UTC) -> list[Period]:
    text = " ".join(query.lower().split())
    if not _MAY_BE_A_DATE.search(text):
        return []
    local = in_zone(clock, zone)
    today = _date(local.year, local.month, local.day)  # on the wall's calendar, as all dates here
    periods: list[Period] = []
    for match in _DATE.finditer(text):
        try:
            for start, length in _periods(match.groupdict(), today):
                first, after = (own.replace(tzinfo=zone) for own in (start, start + length))
                periods.append((from_datetime(first), from_datetime(after)))
        except (ValueError, OverflowError):  # such as 31 June
            continue
    return periods[:_MAX_PERIODS]


def _periods(found: dict[str, str], today: datetime) -> Iterator[tuple[datetime, relativedelta]]:
    lead = found["lead"]
    if found["iso"]:
        year, month, *day = map(int, found["iso"].split("-"))
        yield _date(year, month, *day), _length("day" if day else "month")
    elif found["month"]:
        yield from _calendar(found, today)
    elif found["bare_year"] and lead not in (None, "on", "last", "this", "next", "and", "by"):
        yield _date(int(found["bare_year"]), 1), _length("year")
    elif found["weekday"] and lead in ("last", "this", "next", "on", "since"):
        ahead = (WEEKDAYS.split().index(found["weekday"]) - today.weekday()) % 7
        shift = {"next": ahead or 7, "this": ahead, "last": ahead - 7}.get(lead, -(-ahead % 7))
        yield today + timedelta(days=shift), _length("day")
    elif found["near"]:
        shift = {"yesterday": -1, "last night": -1, "tomorrow": 1}.get(found["near"], 0)
        yield today + timedelta(days=shift), _length("day")
    elif found["ago"]:
        yield _shifted(today, found["ago_unit"], -_count(found["ago"]))
    elif found["span"] or found["which"] == "past":
        length = _length(found["span_unit"] or found["unit"]) * _count(found["span"] or "a")
        yield today - length, length + _length("day")
    elif found["which"]:
        yield _shifted(today, found["unit"], {"last": -1, "this": 0, "next": 1}[found["which"]])


def _calendar(found: dict[str, str], today: datetime) -> Iterator[tuple[datetime, relativedelta]]:
    name, lead, day = found["month"], found["lead"], found["day"] or found["day_after"]
    if name in _SEASONS:
        month, length, day = _SEASONS[name], _length("month") * 3, ""
    else:
        month, length = _MONTH_NUMBER[name[:3]], _length("day" if day else "month")
    if found["year"]:
        yield _date(int(found["year"]), month, int(day or 1)), length
    elif day or (lead not in (None, "and", "on", "by") and (lead, name) != ("this", "may")):
        starts = [
            _date(year, month, 1) + timedelta(days=int(day or 1) - 1)
            for year in range(today.year + 1, today.year - _YEARS_BACK, -1)
        ]
        if lead == "last":
            starts = [start for start in starts if start + length <= today][:1]
        elif lead == "next":
            starts = [start for start in starts if start > today][-1:]
        elif lead == "this":
            starts = starts[1:2]
        yield from ((start, length) for start in starts)


def _shifted(today: datetime, unit: str, count: int) -> tuple[datetime, relativedelta]:
    """The calendar day, week, month or year that is `count` of them from today's."""
    monday = today - timedelta(days=today.weekday())
    if unit == "weekend":
        return monday + timedelta(weeks=count, days=5), _length("day") * 2
    firsts = {"week": monday, "month": today.replace(day=1), "year": _date(today.year, 1)}
    return firsts.get(unit, today) + _length(unit) * count, _length(unit)


def _length(unit: str) -> relativedelta:
    days = {"day": 1, "week": 7, "weekend": 7}.get(unit, 0)
    return relativedelta(years=int(unit == "year"), months=int(unit == "month"), days=days)


def _count(word: str) -> int:
    return _COUNT.get(word) or int(word)


def _date(year: int, month: int, day: int = 1) -> datetime:
    return datetime(year, month, day, tzinfo=UTC)
