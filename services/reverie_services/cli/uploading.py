"""Sending one file's events in order, and waiting until they can be searched."""

import asyncio
import io
import itertools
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


class Upload:
    def __init__(
        self, client: Client, name: str, file: io.BufferedReader, report: ImportReport
    ) -> None:
        self._client, self._name, self._file, self._report = client, name, file, report
        self._bar = bar("import", None, " rows")
        self._read = self._sent = 0
        self._stride_row = self._stride_seq = 0  # where the last stride ended

    async def run(self, rows: Iterator[ReadyEvent | BadRow]) -> None:
        def next_rows() -> list[ReadyEvent | BadRow]:
            return [*itertools.islice(rows, _BATCH_ROWS)]

        with self._bar:
            # Read on a thread: a slow pipe must not keep the connection from answering pings.
            chunk = await asyncio.to_thread(next_rows)
            while chunk:
                self._estimate_total(len(chunk))
                chunk, _ = await asyncio.gather(asyncio.to_thread(next_rows), self._send(chunk))
            self._bar.total = self._read
            await self._wait_until_searchable(self._report.seq)

    def _estimate_total(self, more: int) -> None:
        self._read += more
        if self._file.seekable() and (position := self._file.tell()):
            size = max(os.fstat(self._file.fileno()).st_size, position)
            self._bar.total = self._read * size // position

    async def _send(self, chunk: list[ReadyEvent | BadRow]) -> None:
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
        report.failed += len(bad)
        for row in sorted(bad, key=lambda row: row.line)[: _ERRORS_KEPT - len(report.errors)]:
            report.errors.append(RowError(self._name, row.line, row.reason))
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
