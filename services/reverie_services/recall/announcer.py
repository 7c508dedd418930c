"""Embeds new rows and announces every row on T3_MEMORY, at least once.

There is no queue to lose. The work is whatever rows are not yet marked as announced, and a restart
learns those marks from T3_MEMORY itself. Of a shard's replicas one leads, and the others wait for
the marks that its announcements bring.

An agent's rows go out in order, but for an erase, which goes ahead of the backlog. No version that
it erased is announced after it. A text that the model refuses is announced with no vectors.
"""

import asyncio
from bisect import bisect_right
from collections.abc import Iterator

import numpy as np
import structlog

from reverie.client.tasks import abandon, cancel_all
from reverie.protocol.errors import Unavailable
from reverie.protocol.vectors import Vector
from reverie_engine.embedding.embedder import Embedder
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.rows import ERASE, NOT_A_VERSION, REMOVED, SYNTHETIC
from reverie_engine.hrm.tables import Cache, Hrm
from reverie_engine.log.bus import Bus
from reverie_services.recall.announcing import announcements

_BATCH_ROWS = 64
_BATCH_CHARACTERS = 64_000
_AGENTS_AT_ONCE = 16
_SMALL_BACKLOG = 4
_WORK = "embedding"

log = structlog.get_logger()


class _Announced(Cache):
    rows = 0  # all before this one are, so that a search for the others can start here


class _Backlog:
    """One agent's rows from `done` on, and the task that works through them."""

    def __init__(self, hrm: Hrm, done: int) -> None:
        self.hrm, self.done = hrm, done
        self.advanced = asyncio.Event()
        self.news = asyncio.Event()
        self.publishing = asyncio.Lock()
        self.task: asyncio.Task[None]

    def advance(self, done: int) -> None:
        self.done = done
        self.advanced.set()
        self.advanced = asyncio.Event()


class Announcer:
    def __init__(self, bus: Bus, embedder: Embedder) -> None:
        self._bus, self._embedder = bus, embedder
        self._backlogs: dict[str, _Backlog] = {}
        self.refused = 0  # passages that the model would not embed
        self._leading = False
        self._turns = asyncio.Semaphore(_AGENTS_AT_ONCE)

    @property
    def problem(self) -> str | None:
        """Why the last attempt failed, until one succeeds."""
        return self._bus.problems.of(_WORK)

    def wake(self, hrm: Hrm) -> None:
        """Starts on the agent's new rows, unless that is under way."""
        backlog = self._backlogs.get(hrm.agent)
        if backlog and backlog.hrm is not hrm:  # it was loaded again
            backlog.task.cancel()
            self._backlogs.pop(hrm.agent).advanced.set()
            self.wake(hrm)
        elif backlog:
            backlog.news.set()
        elif (done := _marked_from(hrm, hrm.cache(_Announced).rows)) < len(hrm.rows):
            backlog = self._backlogs[hrm.agent] = _Backlog(hrm, done)
            backlog.task = asyncio.create_task(self._work(backlog))

    async def lead(self) -> None:
        """Does the announcing, until it is cancelled."""
        self._leading = True
        for backlog in self._backlogs.values():
            backlog.news.set()
        try:
            await asyncio.Event().wait()
        finally:
            self._leading = False

    async def stop(self) -> None:
        backlogs = list(self._backlogs.values())
        await cancel_all([backlog.task for backlog in backlogs])
        for backlog in backlogs:
            self._backlogs.pop(backlog.hrm.agent, None)
            backlog.advanced.set()

    def waiting(self, agent: str | None = None) -> int:
        """How many rows of the agent, or of all, are still to be announced."""
        backlogs = self._backlogs.values() if agent is None else [self._backlogs.get(agent)]
        return sum(len(backlog.hrm.rows) - backlog.done for backlog in backlogs if backlog)

    async def reach(self, hrm: Hrm, seq: int) -> None:
        """Returns once the agent's rows up to the sequence have vectors and are announced."""
        while backlog := self._backlogs.get(hrm.agent):
            if backlog.done >= bisect_right(backlog.hrm.rows.seq.values, seq):
                return
            try:
                async with asyncio.timeout(10):
                    await backlog.advanced.wait()
            except TimeoutError:
                if self.problem:
                    raise Unavailable(f"vectors are delayed: {self.problem}") from None

    async def hurry_erases(self, hrm: Hrm) -> None:
        """Announces the agent's erases now, whatever is still to be embedded before them."""
        if self._leading and (backlog := self._backlogs.get(hrm.agent)):
            erases = (hrm.rows.flags.view() & ERASE != 0) & (hrm.announced.view() == 0)
            rows = np.flatnonzero(erases).tolist()
            for start in range(0, len(rows), _BATCH_ROWS):
                async with backlog.publishing:
                    await self._announce(hrm, rows[start : start + _BATCH_ROWS], {})

    def retry_refused(self, hrm: Hrm) -> None:
        """Gives the model another try at the texts that it refused."""
        if self._leading and hrm.agent not in self._backlogs and len(rows := _refused_rows(hrm)):
            hrm.announced.view()[rows] = False
            hrm.cache(_Announced).rows = 0
            self.wake(hrm)

    async def _work(self, backlog: _Backlog) -> None:
        hrm, delay = backlog.hrm, 0.1
        while backlog.done < len(hrm.rows):
            with self._bus.problems.attempt(_WORK):
                await (self._drain(backlog) if self._leading else self._trail(backlog))
                continue
            delay = min(delay * 2, 5)
            await asyncio.sleep(delay)
        hrm.cache(_Announced).rows = backlog.done
        del self._backlogs[hrm.agent]

    async def _trail(self, backlog: _Backlog) -> None:
        backlog.news.clear()
        backlog.advance(_marked_from(backlog.hrm, backlog.done))
        self._bus.problems.clear(_WORK)
        if backlog.done < len(backlog.hrm.rows):
            await backlog.news.wait()

    async def _drain(self, backlog: _Backlog) -> None:
        """Embeds each batch while the one before it is being published."""
        hrm = backlog.hrm
        publishing = asyncio.get_running_loop().create_future()
        publishing.set_result(None)
        recent: dict[str, list[Vector]] = {}
        try:
            for rows, end in _batches(hrm, backlog.done):
                if not self._leading:
                    break
                recent = await self._embed(hrm, rows, recent)
                await publishing
                publishing = asyncio.create_task(self._publish(backlog, rows, end, recent))
            await publishing
        finally:
            abandon(publishing)

    async def _embed(
        self, hrm: Hrm, rows: list[int], known: dict[str, list[Vector]]
    ) -> dict[str, list[Vector]]:
        """The vectors of these rows' texts, for rows that have none."""
        texts = {
            hrm.rows.content(row): row
            for row in rows
            if not hrm.rows.flags.values[row] & NOT_A_VERSION and not hrm.share_vectors(row)
        }

        def refused(text: str, reason: str) -> None:
            where = {"agent": hrm.agent, "memory_id": hrm.rows.record(texts[text]).memory_id}
            self.refused += 1
            log.warning("the model refused a text", **where, reason=reason)

        vectors = {text: known[text] for text in texts if text in known}
        if new := [text for text in texts if text not in vectors]:
            real = any(not hrm.rows.flags.values[row] & SYNTHETIC for row in rows)
            urgent = real and self.waiting(hrm.agent) <= _SMALL_BACKLOG and not self._turns.locked()
            async with self._turns:
                embedded = await self._embedder.texts(new, refused, urgent=urgent)
            vectors |= zip(new, embedded, strict=True)
        return vectors

    async def _publish(
        self, backlog: _Backlog, rows: list[int], end: int, fresh: dict[str, list[Vector]]
    ) -> None:
        async with backlog.publishing:
            await self._announce(backlog.hrm, rows, fresh)
        self._bus.problems.clear(_WORK)
        backlog.advance(end)

    async def _announce(self, hrm: Hrm, rows: list[int], fresh: dict[str, list[Vector]]) -> None:
        vectors = {
            row: hrm.passages.vectors(row) or fresh.get(hrm.rows.content(row), [])
            for row in rows
            if not hrm.rows.flags.values[row] & REMOVED and not hrm.announced.values[row]
        }
        messages = []
        for row, own in vectors.items():
            made = announcements(hrm, row, own)
            if len(made[0][1]) <= self._bus.max_payload:
                messages += made
            else:  # its vectors serve this process, and the next one makes them again
                where = {"agent": hrm.agent, "memory_id": hrm.rows.record(row).memory_id}
                log.warning("a memory is too large to announce: raise max_payload", **where)
        await self._bus.store(messages)
        for row in vectors:
            hrm.announced.values[row] = True
        hrm.take_vectors({row: own for row, own in vectors.items() if own})


def _refused_rows(hrm: Hrm) -> Array:
    """The versions that were announced with no vectors."""
    bare = (hrm.passages.count.view() == 0) & (hrm.announced.view() != 0)
    return np.flatnonzero(bare & (hrm.rows.flags.view() & NOT_A_VERSION == 0))


def forget_announcements(hrm: Hrm) -> None:
    hrm.announced.view()[:] = False
    hrm.cache(_Announced).rows = 0


def _marked_from(hrm: Hrm, start: int) -> int:
    """The first row from `start` on that is still to be announced; or the number of rows."""
    while start < len(hrm.rows):
        if not hrm.announced.values[start] and not hrm.rows.flags.values[start] & REMOVED:
            break
        unmarked = np.flatnonzero(hrm.announced.view()[start + 1 : start + 4096] == 0)
        start += 1 + int(unmarked[0]) if len(unmarked) else 4096
    return min(start, len(hrm.rows))


def _batches(hrm: Hrm, start: int) -> Iterator[tuple[list[int], int]]:
    """The rows to announce, as they arrive, each batch with the row that the next starts from."""
    while start < len(hrm.rows):
        end = min(start + 4096, len(hrm.rows))
        unannounced = start + np.flatnonzero(hrm.announced.view()[start:end] == 0)
        rows, size = list[int](), 0
        for row in unannounced[: _BATCH_ROWS + 1].tolist():
            if len(rows) == _BATCH_ROWS or size > _BATCH_CHARACTERS:
                end = row
                break
            rows.append(row)
            size += len(hrm.rows.content(row))
        yield rows, end
        start = end
