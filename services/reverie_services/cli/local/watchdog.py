"""Restarting a nats-server that is alive, and yet will not work again by itself.

After one failed write, nats-server 2.15 drops every later write to that stream without a reply,
even once the disk has room. Clients can tell only by writing, so the sign is taken from the
server's output. It still serves reads, so it is left alone until a restart can help. (2.10
refuses each write that fails, and needs no restart.)

A server that has stopped answering altogether is restarted too. One that has not yet answered
is opening its store, and gets as long as that takes.
"""

import asyncio
import os
import re
import shutil
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from reverie.errors import Unavailable
from reverie.log import streams
from reverie.log.bus import JetStreamError, open_bus
from reverie_services.cli.local.logs import report

_GAVE_UP = re.compile(r"critical write error|will be disabled|disabling jetstream", re.IGNORECASE)
_ROOM_BYTES = 2 << 20  # twice the largest message
_LONGEST_REST_SECONDS = 60.0


class Watchdog:
    """Give `read` each line of the server's output, and keep `run` running.

    `restart` ends the server and starts another. Silence is counted in probes and not in seconds,
    so a machine that was asleep has missed one at most.
    """

    def __init__(
        self,
        url: str,
        store: Path,
        restart: Callable[[], Awaitable[None]],
        probe_seconds: float = 5,
        patience: int = 6,
    ) -> None:
        self._url = url
        self._store = store
        self._restart = restart
        self._probe_seconds = probe_seconds
        self._patience = patience
        self._failed_write: str | None = None
        self._missed: int | None = None  # probes in a row; None until this server has answered

    def read(self, line: str) -> None:
        if "Starting nats-server" in line:  # whoever started it, it has a clean record
            self._failed_write = None
            self._missed = None
        elif not self._failed_write and _GAVE_UP.search(line):
            self._failed_write = line

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch_writes())
            tasks.create_task(self._watch_answers())

    async def _watch_writes(self) -> None:
        rest = 1.0
        while True:
            quiet_since = time.monotonic()
            while not self._failed_write:
                await asyncio.sleep(0.25)
            if time.monotonic() - quiet_since > _LONGEST_REST_SECONDS:
                rest = 1.0
            failure = self._failed_write
            report(f"nats cannot write, and will be restarted once the disk has room: {failure}")
            while await asyncio.to_thread(disk_problem, self._store):
                await asyncio.sleep(0.5)
            if self._failed_write:
                report(f"The disk has room, so nats is being restarted after: {failure}")
                self._failed_write = None
                await self._restart()
                # If restarts do not help, the server at least serves reads between them.
                await asyncio.sleep(rest)
                rest = min(2 * rest, _LONGEST_REST_SECONDS)

    async def _watch_answers(self) -> None:
        while True:
            await asyncio.sleep(self._probe_seconds)
            if await self._answers():
                self._missed = 0
            elif self._missed is not None:
                self._missed += 1
                if self._missed >= self._patience:
                    report(f"nats has missed {self._missed} checks, so it is being restarted")
                    self._missed = None
                    self._patience *= 2  # in case it was only slow
                    await self._restart()

    async def _answers(self) -> bool:
        """Asks about each stream, because each has a lock of its own that can be stuck."""
        try:
            async with asyncio.timeout(self._probe_seconds), open_bus(self._url) as bus:
                for stream in streams.SUBJECTS:
                    with suppress(JetStreamError):  # a refusal is an answer
                        await bus.jetstream(f"STREAM.INFO.{stream}")
        except (TimeoutError, Unavailable):
            return False
        return True


def disk_problem(folder: Path) -> str | None:
    """Why the folder has no room for writes, if it has none."""
    try:
        if shutil.disk_usage(folder).free < _ROOM_BYTES:
            return f"the disk of {folder} is full"
        # Free space says nothing of quotas, inodes or a disk that has turned read-only.
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(os.urandom(_ROOM_BYTES // 2))
            probe.flush()
            os.fsync(probe.fileno())
    except OSError as error:
        return f"{folder} cannot be written to: {error.strerror}"
    return None
