"""Log files of bounded size, which a full disk cannot turn into a crash.

Processes write to a pipe and never to a file, so their writes do not fail, and the file can be
rotated under them.
"""

import logging
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from reverie.protocol.errors import ReverieError
from reverie_services.cli.output import note

MAX_BYTES = 5_000_000
_LONGEST_LINE = 65_536
_STDERR = 2

Listener = Callable[[str], None]


class LogFile(RotatingFileHandler):
    """A log and its predecessor. Lines that cannot be written are counted in the next that can."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, maxBytes=MAX_BYTES, backupCount=1, encoding="utf-8", delay=True)
        self._lost = 0
        self._cause: BaseException | None = None

    def write(self, line: str) -> None:
        lost = self._lost
        if lost:
            line = f"\n{lost:,} lines could not be written here: {self._cause}\n{line}"
        self.handle(logging.makeLogRecord({"msg": line}))
        if self._lost == lost:
            self._lost = 0

    def handleError(self, record: logging.LogRecord) -> None:
        self._lost += 1
        self._cause = sys.exception()
        if self.stream:
            # Drops what is still buffered. The next line opens the file again.
            with suppress(OSError):
                self.stream.close()
            self.stream = None


@contextmanager
def piped(*listeners: Listener) -> Iterator[int]:
    """A file descriptor. Each line that is written to it goes to the listeners, in a thread."""
    reading, writing = os.pipe()

    def forward() -> None:
        with os.fdopen(reading, encoding="utf-8", errors="replace") as pipe:
            while line := pipe.readline(_LONGEST_LINE):
                for listener in listeners:
                    listener(line.removesuffix("\n"))

    thread = threading.Thread(target=forward, daemon=True)
    thread.start()
    try:
        yield writing
    finally:
        os.close(writing)
        # A process that lives on keeps the pipe open, so the last lines get only a moment.
        thread.join(timeout=0.2)


@contextmanager
def stderr_to(path: Path) -> Iterator[None]:
    """Sends this process's standard error to a log, and with it that of its children."""
    original = os.dup(_STDERR)
    with piped(LogFile(path).write) as pipe:
        os.dup2(pipe, _STDERR)
        try:
            yield
        except Exception as error:  # whoever started us may no longer be listening
            expected = isinstance(error, ReverieError)
            print(f"reverie: {error}" if expected else traceback.format_exc(), file=sys.stderr)
            raise
        finally:
            os.dup2(original, _STDERR)
            os.close(original)


def report(text: str) -> None:
    """`note`, for a supervisor: it must outlive a standard error that leads to a full disk."""
    with suppress(OSError):
        note(text)
