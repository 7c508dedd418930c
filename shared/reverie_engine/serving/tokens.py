"""Tokens for HTTP. The file keeps only their hashes."""

import hashlib
import hmac
import secrets
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from reverie.protocol.errors import Damaged, Forbidden, InvalidInput
from reverie_engine import settings
from reverie_engine.files import whole_file

Right = Literal["read", "write", "erase"]
RIGHTS: list[Right] = ["read", "write", "erase"]


class Grant(Struct):
    name: str
    agents: list[str]  # each an id, or a prefix and `*`
    rights: list[Right]
    sha256: str = ""

    def covers(self, agent: str) -> bool:
        return any(
            agent.startswith(own[:-1]) if own.endswith("*") else agent == own for own in self.agents
        )

    def check(self, agent: str, right: str) -> None:
        """An agent of `*` asks for all of them."""
        if right not in self.rights or not self.covers(agent):
            raise Forbidden(
                f"this token may not {right} for {'every agent' if agent == '*' else agent}"
            )


EVERYTHING = Grant("all", ["*"], RIGHTS)


class Tokens:
    def __init__(self, folder: Path) -> None:
        self._file = folder / "tokens.json"
        self.first_token = folder / "first-token"

    def grants(self) -> list[Grant]:
        """Read each time, so that a new or revoked token counts at once."""
        if not self._file.exists():
            return []
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=list[Grant])
        except msgspec.DecodeError as error:
            raise Damaged(f"{self._file.name} is not a list of tokens: {error}") from None

    def grant_for(self, token: str) -> Grant | None:
        digest, fixed = _hashed(token), settings.http_token()
        if fixed and hmac.compare_digest(digest, _hashed(fixed)):
            return EVERYTHING
        return next((one for one in self.grants() if hmac.compare_digest(digest, one.sha256)), None)

    def create(self, name: str, agents: list[str], rights: list[Right]) -> str:
        if any(grant.name == name for grant in self.grants()):
            raise InvalidInput(f"there is already a token named {name!r}")
        token = _new_token()
        self._save([*self.grants(), Grant(name, agents, rights, _hashed(token))])
        return token

    def revoke(self, name: str) -> None:
        kept = [grant for grant in self.grants() if grant.name != name]
        if len(kept) == len(self.grants()):
            raise InvalidInput(f"there is no token named {name!r}")
        self._save(kept)
        if name == "first":
            self.first_token.unlink(missing_ok=True)

    def ensure_one(self) -> None:
        """Makes a first token if there never was any. It is kept, for `reverie token show`."""
        if self._file.exists() or settings.http_token():
            return
        token = _new_token()
        # In this order, a crash in between leaves no token that nobody can read.
        _write_privately(self.first_token, token.encode())
        self._save([Grant("first", ["*"], RIGHTS, _hashed(token))])

    def _save(self, grants: list[Grant]) -> None:
        _write_privately(self._file, msgspec.json.format(msgspec.json.encode(grants)))


def _new_token() -> str:
    return f"rv_{secrets.token_urlsafe(32)}"


def _hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def _write_privately(path: Path, data: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with whole_file(str(path)) as file:
        file.write(data)
