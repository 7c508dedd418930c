"""Settings from the environment. An empty variable counts as unset."""

import os
import re
from pathlib import Path

from reverie.errors import InvalidInput
from reverie.times import duration


def parse_seconds(text: str, name: str) -> float:
    """A duration, or a bare number of seconds."""
    for spelling in (text, f"{text}s"):
        if (found := duration(spelling.strip().lower())) is not None:
            return found
    raise InvalidInput(f"{name}: {text[:40]!r} is not a duration such as 90, 15m or 2h")


def seconds(name: str, default: float) -> float:
    text = os.environ.get(name, "").strip()
    return parse_seconds(text, name) if text else default


def whole(name: str, default: int, least: int = 0) -> int:
    text = os.environ.get(name, "").strip() or str(default)
    if not text.isdecimal() or int(text) < least:
        raise InvalidInput(f"{name}: {text[:40]!r} is not a whole number of at least {least}")
    return int(text)


def http_port() -> int:
    return whole("REVERIE_HTTP_PORT", 8420, least=1)


def data_dir(given: str | None = None) -> Path:
    import platformdirs

    chosen = given or os.environ.get("REVERIE_DATA_DIR") or platformdirs.user_data_dir("reverie")
    return Path(chosen).expanduser().absolute()


def size(name: str) -> int | None:
    """In bytes, from a value such as `512MB` or `4 GiB`."""
    if not (text := os.environ.get(name, "").strip()):
        return None
    if not (found := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmgt]?)(i?)b?", text.lower())):
        raise InvalidInput(f"{name}: {text[:40]!r} is not a size such as 512MB or 4GB")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " "))
