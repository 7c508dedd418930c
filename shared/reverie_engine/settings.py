"""Every setting of the services and commands. Each is a function that reads its variable afresh."""

import re
from collections.abc import Callable
from datetime import UTC
from pathlib import Path
from typing import TypeVar

from reverie.environment import variable
from reverie.protocol.errors import InvalidInput
from reverie.protocol.ids import checked_agent
from reverie.protocol.times import FOREVER, duration, kept_for
from reverie_engine.zones import zone_named

T = TypeVar("T")
D = TypeVar("D")


def seconds(text: str) -> float:
    """A duration, or a bare number of seconds."""
    for spelling in (text, f"{text}s"):
        if (found := duration(spelling.lower())) is not None:
            return found
    raise InvalidInput(f"{text[:40]!r} is not a duration such as 90, 15m or 2h")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise InvalidInput(f"{text[:40]!r} is not a whole number of at least 1")
    return int(text)


def _bytes(text: str) -> int:
    if not (found := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmgt]?)(i?)b?", text.lower())):
        raise InvalidInput(f"{text[:40]!r} is not a size such as 512MB or 4GB")
    number, prefix, binary = found.groups()
    return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,4}) ?/ ?(\d{1,4})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InvalidInput(f"{text[:40]!r} is not like 1/4, 2/4, 3/4 or 4/4")
    return int(found[1]), int(found[2])


def _agents(text: str) -> list[str] | None:
    """None for all."""
    if text.lower() in ("all", "on", "true", "1"):
        return None
    if text.lower() in ("off", "none", "false", "0"):
        return []
    return [checked_agent(name) for name in re.findall(r"[^\s,;]+", text)]


def _retention(text: str) -> str:
    kept_for(text, "the value")
    return text.lower()


def _setting(name: str, parse: Callable[[str], T], default: D) -> Callable[[], T | D]:
    def read() -> T | D:
        text = (variable(name) or "").strip()
        try:
            return parse(text) if text else default
        except InvalidInput as error:
            raise InvalidInput(f"{name}: {error}") from None

    return read


nats_server = _setting("NATS_SERVER_BIN", str, None)
chosen_data_dir = _setting("REVERIE_DATA_DIR", str, None)
store_limit = _setting("REVERIE_STORE_LIMIT", _bytes, None)
replicas = _setting("REVERIE_REPLICAS", _count, 1)
shard = _setting("REVERIE_SHARD", _shard, (1, 1))
memory_budget = _setting("REVERIE_MEMORY_BUDGET", _bytes, None)
http_host = _setting("REVERIE_HTTP_HOST", str, "127.0.0.1")
http_port = _setting("REVERIE_HTTP_PORT", _count, 8420)
in_container = _setting("REVERIE_IN_CONTAINER", bool, False)
http_token = _setting("REVERIE_HTTP_TOKEN", str, None)
model = _setting("REVERIE_MODEL", str, None)
model_url = _setting("REVERIE_MODEL_URL", str, None)
model_api_key = _setting("REVERIE_MODEL_API_KEY", str, None)
query_prefix = _setting("REVERIE_MODEL_QUERY_PREFIX", str, None)
text_prefix = _setting("REVERIE_MODEL_TEXT_PREFIX", str, None)
reranker = _setting("REVERIE_RERANKER", str, None)
llm = _setting("REVERIE_LLM", str, None)
llm_url = _setting("REVERIE_LLM_URL", str, None)
llm_api_key = _setting("REVERIE_LLM_API_KEY", str, None)
llm_timeout = _setting("REVERIE_LLM_TIMEOUT", seconds, 300.0)
snapshot_interval = _setting("REVERIE_SNAPSHOT_INTERVAL", seconds, 3600.0)
snapshots_kept = _setting("REVERIE_SNAPSHOT_KEEP", _count, 2)
background_agents = _setting("REVERIE_BACKGROUND", _agents, None)
imagine_interval = _setting("REVERIE_IMAGINE_INTERVAL", seconds, 120.0)
synthetic_lifetime = _setting("REVERIE_SYNTHETIC_LIFETIME", seconds, 30 * 86_400.0)
timezone = _setting("REVERIE_TIMEZONE", zone_named, UTC)
keep_history = _setting("REVERIE_KEEP_HISTORY", _retention, FOREVER)
keep_memories = _setting("REVERIE_KEEP_MEMORIES", _retention, FOREVER)
idle_before = {
    "prune": _setting("REVERIE_PRUNE_IDLE", seconds, 30.0),
    "imagine": _setting("REVERIE_IMAGINE_IDLE", seconds, 60.0),
    "wander": _setting("REVERIE_WANDER_IDLE", seconds, 300.0),
    "nrem": _setting("REVERIE_NREM_IDLE", seconds, 900.0),
    "rem": _setting("REVERIE_REM_IDLE", seconds, 1800.0),
}


def data_dir(given: str | None = None) -> Path:
    import platformdirs

    chosen = given or chosen_data_dir() or platformdirs.user_data_dir("reverie")
    return Path(chosen).expanduser().absolute()
