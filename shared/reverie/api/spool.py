"""Writes that wait on disk while NATS is away."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec import Struct

from reverie.errors import InvalidInput, Rejected, ReverieError

_RETRY_SECONDS = 0.5


class Spooled(Struct):
    agent: str
    verb: str
    body: bytes
    refusal: str | None


class Spool:
    """A queue in a SQLite file. Each write has an `event_id`, so sending one twice is harmless."""

    def __init__(self, path: str | Path) -> None:
        Path(path).touch(mode=0o600)
        self._file = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        try:
            self._file.executescript(
                "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; CREATE TABLE IF NOT EXISTS "
                "writes (id INTEGER PRIMARY KEY AUTOINCREMENT, agent, verb, body, refusal)"
            )
        except sqlite3.DatabaseError as error:
            raise InvalidInput(f"{path} cannot be used as a spool: {error}") from None
        self._added = asyncio.Event()

    def close(self) -> None:
        self._file.close()

    @property
    def waiting(self) -> int:
        query = "SELECT count(*) FROM writes WHERE refusal IS NULL"
        return int(self._file.execute(query).fetchone()[0])

    def is_empty(self) -> bool:
        return self._first() is None

    def refused(self) -> list[Spooled]:
        """Writes that the service turned down when they reached it. They stay in the file."""
        query = "SELECT agent, verb, body, refusal FROM writes WHERE refusal IS NOT NULL"
        return [Spooled(*row) for row in self._file.execute(query)]

    def add(self, agent: str, verb: str, body: bytes) -> None:
        self._file.execute("INSERT INTO writes VALUES (NULL, ?, ?, ?, NULL)", [agent, verb, body])
        self._added.set()

    async def drained(self) -> None:
        """Returns once nothing is waiting."""
        while not self.is_empty():
            await asyncio.sleep(0.02)

    async def deliver(self, send: Callable[[str, str, bytes], Awaitable[object]]) -> None:
        """Sends each write in order, for ever."""
        while True:
            self._added.clear()
            if (first := self._first()) is None:
                await self._added.wait()
                continue
            number, agent, verb, body = first
            try:
                await send(agent, verb, body)
            except (InvalidInput, Rejected) as error:
                self._file.execute(
                    "UPDATE writes SET refusal = ? WHERE id = ?", [str(error), number]
                )
            except ReverieError:
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._file.execute("DELETE FROM writes WHERE id = ?", [number])

    def _first(self) -> tuple[int, str, str, bytes] | None:
        query = "SELECT id, agent, verb, body FROM writes WHERE refusal IS NULL ORDER BY id"
        first: tuple[int, str, str, bytes] | None = self._file.execute(
            f"{query} LIMIT 1"
        ).fetchone()
        return first
