"""Writes that wait on disk while NATS is away."""

import asyncio
import sqlite3
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from msgspec import Struct

from reverie.client.problems import Problems, log
from reverie.client.sending import checked, encode
from reverie.protocol import paging, times
from reverie.protocol.errors import InvalidInput, Rejected, Unavailable
from reverie.protocol.events import check_lifetime, effective_ts
from reverie.protocol.ids import default_memory_id
from reverie.protocol.writes import Ended, RememberMany, Selection, Written, WrittenMany

_RETRY_SECONDS = 0.5
_POLL_SECONDS = 0.02
_DELIVERY = "delivering the spool"

_Send = Callable[[str, str, bytes], Awaitable[object]]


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
        self._added, self._problems = asyncio.Event(), Problems()

    def close(self) -> None:
        self._file.close()

    @property
    def waiting(self) -> int:
        query = "SELECT count(*) FROM writes WHERE refusal IS NULL"
        return int(self._file.execute(query).fetchone()[0])

    @property
    def problem(self) -> str | None:
        """Why the last try to deliver a write failed, until one succeeds."""
        return self._problems.of(_DELIVERY)

    def is_empty(self) -> bool:
        return self._first() is None

    def refused(self) -> list[Spooled]:
        """Writes that the service turned down when they reached it. They stay in the file."""
        query = "SELECT agent, verb, body, refusal FROM writes WHERE refusal IS NOT NULL"
        return [Spooled(*row) for row in self._file.execute(query)]

    def queue(self, agent: str, verb: str, request: Struct, max_payload: int) -> Struct:
        """The reply to a write that must wait. It is given the present time as its `ts`."""
        request, now = checked(request, max_payload), times.now()
        writes: list[Any] = [request]
        if isinstance(request, RememberMany):
            request.name_events()
            writes = request.memories
        for write in writes:
            check_lifetime(write, effective_ts(write.ts, now))
            write.ts = write.ts or times.format_time(now)
        bodies = [request]
        if isinstance(request, RememberMany):  # which its ids and times have made larger
            bodies = [RememberMany(some) for some in paging.batches(writes, max_payload)]
        with self._file:
            self._file.execute("BEGIN")
            insert = "INSERT INTO writes VALUES (NULL, ?, ?, ?, NULL)"
            self._file.executemany(insert, [(agent, verb, encode(body)) for body in bodies])
        self._added.set()
        if isinstance(request, Selection):
            return Ended(0, 0, queued=True)
        ids = [write.memory_id or default_memory_id(agent, write.event_id) for write in writes]
        if isinstance(request, RememberMany):
            return WrittenMany(ids, 0, queued=True)
        return Written(ids[0], 0, queued=True)

    async def drained(self) -> None:
        """Returns once nothing is waiting."""
        while not self.is_empty():
            await asyncio.sleep(_POLL_SECONDS)

    async def delivered(self, agent: str, timeout: float) -> None:
        """Returns once the agent's writes that are waiting now have gone."""
        query = "SELECT id FROM writes WHERE refusal IS NULL AND agent = ? AND id <= ?"
        (last,) = self._file.execute("SELECT max(id) FROM writes").fetchone()
        deadline = time.monotonic() + timeout
        while self._file.execute(f"{query} LIMIT 1", [agent, last]).fetchone():
            if time.monotonic() > deadline:
                cause = f" ({self.problem})" if self.problem else ""
                raise Unavailable(f"nothing was sent: earlier writes wait in the spool{cause}")
            self._added.set()  # another process may have left them
            await asyncio.sleep(_POLL_SECONDS)

    def erase_refused(self, agent: str, selection: Selection) -> None:
        """Drops the refused writes of an erased agent or memory, which hold its text too."""
        if selection.dry_run or not (selection.all or selection.memory_id):
            return
        named = b"{" if selection.all else b'"memory_id":' + encode(selection.memory_id)
        delete = "DELETE FROM writes WHERE refusal IS NOT NULL AND agent = ? AND instr(body, ?)"
        self._file.execute(delete, [agent, named])

    async def deliver(self, send: _Send) -> None:
        """Sends each write in order, for ever."""
        while True:
            self._added.clear()
            if (first := self._first()) is None:
                await self._added.wait()
                continue
            with self._problems.attempt(_DELIVERY):
                await self._deliver_one(send, *first)
            if self.problem:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _deliver_one(
        self, send: _Send, number: int, agent: str, verb: str, body: bytes
    ) -> None:
        try:
            await send(agent, verb, body)
        except (InvalidInput, Rejected) as error:
            log.warning("a spooled %s for %s was refused: %s", verb, agent, error)
            self._file.execute("UPDATE writes SET refusal = ? WHERE id = ?", [str(error), number])
        else:
            self._file.execute("DELETE FROM writes WHERE id = ?", [number])

    def _first(self) -> tuple[int, str, str, bytes] | None:
        query = "SELECT id, agent, verb, body FROM writes WHERE refusal IS NULL ORDER BY id LIMIT 1"
        return next(iter(self._file.execute(query).fetchall()), None)
