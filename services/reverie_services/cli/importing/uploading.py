"""Sending one file's events in order, and waiting until they can be searched."""

import asyncio
import io
import os
import time
from collections.abc import Iterator

from msgspec import Raw, Struct

from reverie import Client, Unavailable
from reverie.client.tasks import cancel_all
from reverie.protocol import paging
from reverie_engine.importing.reader import ReadyEvent
from reverie_engine.importing.rows import BadRow
from reverie_services.cli.progress import bar

_BATCH_ROWS = 256  # so few that other agents' requests get their turn
_BATCH_BYTES = 4 << 20
_STRIDE_ROWS = 2048  # the service is never more than two strides behind
_ERRORS_KEPT = 1000
_FRAMING_BYTES = 1024  # around an event, in a request and in the log
POLL_SECONDS = 0.5
STALL_SECONDS = 300.0


class RowError(Struct):
    file: str
    line: int
    reason: str


class ImportReport(Struct):
    imported: int = 0
    duplicates: int = 0
    failed: int = 0
    unembedded: int = 0  # of all the agent's memories
    seq: int = 0
    errors: list[RowError] = []  # the first of those that failed
    ignored: list[str] = []
    revised: int = 0  # of the imported rows, edited notes
    forgotten: int = 0  # and notes that have gone from their files
    formats: dict[str, int] = {}  # how many files had each
    left_out: dict[str, int] = {}
    preview: list[Raw] = []  # of a dry run, the first events

    def fail(self, file: str, rows: list[BadRow]) -> None:
        self.failed += len(rows)
        for row in sorted(rows, key=lambda row: row.line)[: _ERRORS_KEPT - len(self.errors)]:
            self.errors.append(RowError(file, row.line, row.reason))


class Upload:
    """Sends any number of files. `finish` waits for the last of their vectors."""

    def __init__(self, client: Client, report: ImportReport) -> None:
        self._client, self._report = client, report
        self._bar = bar("import", None, " rows")
        self._read = self._sent = 0
        self._stride_row = self._stride_seq = 0  # where the last stride ended

    async def send(
        self, name: str, rows: Iterator[ReadyEvent | BadRow], file: io.BufferedReader | None = None
    ) -> None:
        def next_rows() -> list[ReadyEvent | BadRow]:
            found, size = list[ReadyEvent | BadRow](), 0
            while size < _BATCH_BYTES and len(found) < _BATCH_ROWS and (row := next(rows, None)):
                found.append(row)
                size += len(row.data) if isinstance(row, ReadyEvent) else 0
            return found

        # Read on a thread: a slow pipe must not keep the connection from answering pings.
        before, chunk = self._read, await asyncio.to_thread(next_rows)
        while chunk:
            self._read += len(chunk)
            self._bar.total = before + _estimated(self._read - before, file)
            chunk, _ = await asyncio.gather(asyncio.to_thread(next_rows), self._send(name, chunk))

    async def finish(self) -> None:
        self._bar.total = self._read
        await self._wait_until_searchable(self._report.seq)

    def close(self) -> None:
        self._bar.close()

    async def _send(self, name: str, chunk: list[ReadyEvent | BadRow]) -> None:
        report, max_payload = self._report, self._client.connection.max_payload
        bad = [row for row in chunk if isinstance(row, BadRow)]
        events = []
        for row in chunk:
            if isinstance(row, BadRow):
                continue
            if len(row.data) + _FRAMING_BYTES > max_payload:
                bad.append(BadRow(row.line, "the event is larger than the server's max_payload"))
            else:
                events.append(row)
        start = 0
        for batch in paging.batches((Raw(event.data) for event in events), max_payload):
            reply = await self._client.append(events=batch)
            report.imported += reply.accepted
            report.duplicates += reply.duplicates
            report.seq = max(report.seq, reply.seq)
            bad += [BadRow(events[start + n].line, why) for n, why in reply.rejected.items()]
            start += len(batch)
        report.fail(name, bad)
        self._sent += len(chunk)
        if self._sent - self._stride_row >= _STRIDE_ROWS:
            await self._wait_until_searchable(self._stride_seq)
            self._stride_row, self._stride_seq = self._sent, report.seq

    async def _wait_until_searchable(self, seq: int) -> None:
        """Waits for as long as the backlog shrinks, which may be many times a request's timeout."""
        if not seq:
            return
        waiting = asyncio.create_task(self._client.stats(after_seq=seq))
        pending, advanced_at, cause = -1, time.monotonic(), "see `reverie status`"
        try:
            while time.monotonic() - advanced_at < STALL_SECONDS:
                await asyncio.wait([waiting], timeout=POLL_SECONDS)
                try:
                    if waiting.done():
                        self._show(waiting.result().pending)
                        self._report.unembedded = waiting.result().unembedded
                        return
                except Unavailable as error:
                    cause = str(error)
                    await asyncio.sleep(POLL_SECONDS)
                    waiting = asyncio.create_task(self._client.stats(after_seq=seq))
                try:
                    before, pending = pending, (await self._client.stats()).pending
                except Unavailable as error:  # the service may be restarting
                    cause = str(error)
                    continue
                self._show(pending)
                if pending < before:
                    advanced_at = time.monotonic()
        finally:
            await cancel_all([waiting])
        raise Unavailable(
            f"embedding has made no progress for {STALL_SECONDS / 60:.0f} minutes: {cause}"
        )

    def _show(self, pending: int) -> None:
        self._bar.update(max(0, self._sent - pending - self._bar.n))


def _estimated(rows: int, file: io.BufferedReader | None) -> int:
    """The rows of the whole file, if the rest is like what has been read."""
    position = file.tell() if file and file.seekable() else 0
    if not (file and position):
        return rows
    return rows * max(os.fstat(file.fileno()).st_size, position) // position
