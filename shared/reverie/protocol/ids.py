"""Agent ids, and the ids and hashes that Reverie derives from other values."""

import hashlib
import re

from reverie.protocol.errors import InvalidInput

SUBSTRATE_AGENT = "kannaka-substrate"
RESERVED_AGENTS = frozenset({"memory", "substrate", SUBSTRATE_AGENT})

USER_HEADER = "Reverie-User"  # on a request: the name behind the agent id, percent-encoded
AGENT_PATTERN = "[A-Za-z0-9_-]{1,64}"

_AGENT = re.compile(AGENT_PATTERN)
# Stored ids depend on this value, so it can never change.
_NAMESPACE = bytes.fromhex("6f1c0c5e8a0d4b7e9d3b52e1a7c4f980")
# Copying a hash object is a third quicker than making one, and the fold makes five for each event.
_ID_HASH = hashlib.sha1(_NAMESPACE, usedforsecurity=False)
_KEY_HASH = hashlib.blake2b(digest_size=16)
_VARIANTS = dict(zip("0123456789abcdef", "89ab" * 4, strict=True))


def is_agent(name: str) -> bool:
    return _AGENT.fullmatch(name) is not None and name not in RESERVED_AGENTS


def checked_agent(name: str) -> str:
    """The name itself, if it can be an agent id."""
    if is_agent(name):
        return name
    problem = "is reserved" if name in RESERVED_AGENTS else f"must match {AGENT_PATTERN}"
    raise InvalidInput(
        f"agent id {name[:80]!r} {problem}. For an e-mail address or any other name, use user= in "
        "Python or --user: they give the id u_ + the first 32 hex digits of its SHA-256"
    )


def agent_for(agent: str | None, user: str | None) -> str:
    """The agent id that exactly one of an id and a user's name stands for."""
    if user and agent is None:
        return "u_" + hashlib.sha256(user.encode(errors="surrogateescape")).hexdigest()[:32]
    if agent is None or user is not None:
        raise InvalidInput("name either an agent or a user")
    return checked_agent(agent)


def derived_id(name: str) -> str:
    """The UUIDv5 of a name. `uuid.uuid5` gives the same, but takes a tenth of the fold's time."""
    hashed = _ID_HASH.copy()
    hashed.update(name.encode())
    h = hashed.hexdigest()
    return f"{h[:8]}-{h[8:12]}-5{h[13:16]}-{_VARIANTS[h[16]]}{h[17:20]}-{h[20:32]}"


def default_memory_id(agent: str, event_id: str) -> str:
    return derived_id(f"memory/{agent}/{event_id}")


def key_of(data: bytes) -> bytes:
    """A 16-byte hash that stands for the data wherever equality must be exact."""
    hashed = _KEY_HASH.copy()
    hashed.update(data)
    return hashed.digest()


def pair_key(first: str, second: str) -> str:
    """Stands for two texts, in either order."""
    return key_of(b"".join(sorted(key_of(text.encode()) for text in (first, second)))).hex()


def code_of(text: str) -> int:
    """A signed 64-bit hash, for a value kept in an integer column."""
    return int.from_bytes(key_of(text.encode())[:8], "little", signed=True)
