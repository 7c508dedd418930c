"""Times as users write them, and as Reverie keeps them: whole microseconds since 1970, UTC."""

import re
import time
from datetime import UTC, datetime, timedelta

from reverie.protocol.errors import InvalidInput

SECOND = 1_000_000
DAY = 86_400 * SECOND
NEVER = 2**63 - 1
FOREVER = "forever"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_GO_ZERO = (datetime.min.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
_LATEST = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
_ISO = re.compile(
    r"(?:\d{4}-\d\d-\d\d|\d{8}(?=[Tt]))"
    r"([Tt ]\d\d:?\d\d(:?\d\d([.,]\d+)?)?([Zz]|[+-]\d\d(:?\d\d)?)?)?",
    re.ASCII,
)
# Fewer digits are more likely a year or a compact date than a moment before March 1973.
_UNIX = re.compile(r"\d{9,15}(\.\d+)?", re.ASCII)
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?)([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def duration(text: str) -> float | None:
    """The seconds in `90m` or `2d`; None for any other text."""
    match = _DURATION.fullmatch(text)
    return float(match[1]) * _SECONDS[match[2]] if match else None


def kept_for(text: str, field: str) -> int | None:
    """A retention period in microseconds; None for `forever`."""
    spelling = text.strip().lower()
    if spelling == FOREVER:
        return None
    seconds = duration(spelling)
    if seconds is None or seconds > 1000 * 365 * 86_400:
        raise InvalidInput(
            f"{field}: {text[:40]!r} is neither `forever` nor a duration such as 90d. The units "
            "are s, m (minutes), h, d and w"
        )
    return round(seconds * SECOND)


def now() -> int:
    return time.time_ns() // 1000


def parse_time(value: str | float | None, field: str, *, upper: bool = False) -> int | None:
    """The moment in microseconds, or None if it is absent.

    As an `upper` bound, a bare date means the last microsecond of that day.
    """
    if value is None or value == "":
        return None
    try:
        moment = _from_text(value, upper) if isinstance(value, str) else _from_unix(value)
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"{field}: {str(value)[:40]!r} is not a time. Use ISO 8601 in the form "
            "2026-05-15T14:00Z, or Unix time"
        ) from None
    if not _GO_ZERO <= moment <= _LATEST:
        raise InvalidInput(f"{field}: {value!r} is outside the years 1 to 9999")
    return None if moment == _GO_ZERO else moment


def _from_text(text: str, upper: bool) -> int:
    if iso := _ISO.fullmatch(text):
        moment = from_datetime(datetime.fromisoformat(text.upper()))
        return moment + DAY - 1 if upper and iso[1] is None else moment
    if _UNIX.fullmatch(text):
        return _from_unix(float(text))
    raise ValueError(text)


def _from_unix(number: float) -> int:
    return round(number * (SECOND if number < 1e11 else 1000))


def from_datetime(moment: datetime) -> int:
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // _MICROSECOND


def to_datetime(moment: int) -> datetime:
    return _EPOCH + _MICROSECOND * min(moment, _LATEST)


def format_time(moment: int) -> str:
    """RFC 3339 in UTC, with a fraction only where there is one."""
    return to_datetime(moment).isoformat().replace("+00:00", "Z")
