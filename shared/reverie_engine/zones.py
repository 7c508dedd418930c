"""The time zone in which a read's days begin and end."""

from datetime import datetime, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from reverie.protocol.errors import InvalidInput
from reverie.protocol.times import to_datetime


def zone_named(name: str) -> tzinfo:
    spelled = _spellings().get(name.strip().lower().replace(" ", "_"))
    if spelled is None:
        raise InvalidInput(f"{name[:40]!r} is not an IANA time zone, such as Europe/Lisbon")
    return ZoneInfo(spelled)


def offset_of(moment: object) -> tzinfo | None:
    """The offset that a time is written with, if it has one."""
    try:
        return datetime.fromisoformat(str(moment).upper()).tzinfo
    except ValueError:  # Unix time
        return None


def in_zone(moment: int, zone: tzinfo) -> datetime:
    """In UTC, if the zone would take it out of the years 1 to 9999."""
    try:
        return to_datetime(moment).astimezone(zone)
    except OverflowError:
        return to_datetime(moment)


@cache
def _spellings() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}
