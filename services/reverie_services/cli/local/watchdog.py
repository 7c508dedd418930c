"""Keeping a nats-server useful through a full disk, and restarting one that hangs.

The server does not take a failed write well. 2.15 drops every later write to that stream without
a reply, even once there is room. 2.10 can use up a sequence, which looks like a lost event once a
later write has made it permanent. So at the first failure the server is killed, and while the disk
is full it runs read-only: with a store limit of one byte, at which it refuses writes cleanly.
The sign of a failure is taken from its output, since a client could tell only by writing.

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

from reverie.protocol.errors import Unavailable
from reverie_engine.log import streams
from reverie_engine.log.bus import JetStreamError, open_bus
from reverie_services.cli.local.logs import report

_FAILED_WRITE = re.compile(
    r"failed to store a msg.*(no space left|quota exceeded)"
    r"|critical write error|will be disabled|disabling jetstream",
    re.IGNORECASE,
)
_ROOM_BYTES = 2 << 20  # twice the largest message
_LONGEST_REST_SECONDS = 60.0


class Watchdog:
    """Give `read` each line of the server's output, and keep `run` running.

    `restart` kills the server and starts another, read-only if its argument is true. Silence is
    counted in probes and not in seconds, so a machine that was asleep has missed one at most.
    """

    def __init__(
        self,
        url: str,
        store: Path,
        restart: Callable[[bool], Awaitable[None]],
        probe_seconds: float = 5,
        patience: int = 6,
    ) -> None:
        self._url = url
        self._store = store
        self._restart = restart
        self._probe_seconds = probe_seconds
        self._patience = patience
        self._read_only = False
        self._failed_write: str | None = None
        self._missed: int | None = None  # probes in a row; None until this server has answered

    def read(self, line: str) -> None:
        if "Starting nats-server" in line:  # whoever started it, it has a clean record
            self._failed_write = None
            self._missed = None
        elif not self._failed_write and _FAILED_WRITE.search(line):
            self._failed_write = line

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch_writes())
            tasks.create_task(self._watch_answers())

    async def _watch_writes(self) -> None:
        rest, next_try = 1.0, 0.0
        while True:
            while not self._failed_write:
                await asyncio.sleep(0.05)
            failure = self._failed_write
            full = _is_full(self._store)
            if full or time.monotonic() > next_try + _LONGEST_REST_SECONDS:  # a restart will help
                rest = 1.0
            report(f"nats takes no writes until the disk has room: {failure}")
            # Not for other faults, such as a lack of inodes, with which it cannot open its streams.
            if full:
                await self._start_again(read_only=True)
            # If restarts do not help, the server at least serves reads between them.
            await asyncio.sleep(next_try - time.monotonic())
            while await asyncio.to_thread(disk_problem, self._store):
                await asyncio.sleep(0.25)
            report(f"The disk has room, so nats is being restarted after: {failure}")
            await self._start_again(read_only=False)
            next_try = time.monotonic() + rest
            rest = min(2 * rest, _LONGEST_REST_SECONDS)

    async def _start_again(self, read_only: bool) -> None:
        self._read_only = read_only
        self._failed_write = None
        self._missed = None
        await self._restart(read_only)

    async def _watch_answers(self) -> None:
        while True:
            await asyncio.sleep(self._probe_seconds)
            if await self._answers():
                self._missed = 0
            elif self._missed is not None:
                self._missed += 1
                if self._missed >= self._patience:
                    report(f"nats has missed {self._missed} checks, so it is being restarted")
                    self._patience *= 2  # in case it was only slow
                    await self._start_again(self._read_only)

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
    if _is_full(folder):
        return f"the disk of {folder} is full"
    try:
        # Free space says nothing of quotas, inodes or a disk that has turned read-only.
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(os.urandom(_ROOM_BYTES // 2))
            probe.flush()
            os.fsync(probe.fileno())
    except OSError as error:
        return f"{folder} cannot be written to: {error.strerror}"
    return None


def _is_full(folder: Path) -> bool:
    return folder.exists() and shutil.disk_usage(folder).free < _ROOM_BYTES
