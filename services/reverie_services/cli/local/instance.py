"""The one instance that may use a data directory.

It holds a lock on a file there. The system drops that lock however the process ends, so a process
id left by a crash or a reboot is never trusted.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct, field

from reverie.protocol.errors import Unavailable

_LOCK = "instance.lock"


class Instance(Struct):
    pid: int = 0
    url: str = ""
    ready: bool = False
    problems: list[str] = field(default_factory=list)


@contextmanager
def claimed(folder: Path) -> Iterator[IO[bytes]]:
    descriptor = os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT)
    with os.fdopen(descriptor, "r+b", buffering=0) as lock:
        os.fchmod(lock.fileno(), 0o600)  # the URL in it may hold a password
        # `running` holds the lock for an instant, and so does a server that is being killed.
        deadline = time.monotonic() + 1
        while not _acquired(lock, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"Reverie is already running in {folder}. `reverie down` stops it"
                )
            time.sleep(0.02)
        describe(lock, Instance(os.getpid()))
        yield lock


def describe(lock: IO[bytes], instance: Instance) -> None:
    """Writes over the old text. Truncating would give up its block, which a full disk keeps."""
    size = os.fstat(lock.fileno()).st_size
    os.pwrite(lock.fileno(), msgspec.json.encode(instance).ljust(size), 0)


def running(folder: Path) -> Instance | None:
    if not (folder / _LOCK).exists():
        return None
    with (folder / _LOCK).open("rb") as lock:
        if _acquired(lock, fcntl.LOCK_SH):
            return None
        return msgspec.json.decode(lock.read() or b"{}", type=Instance)


def _acquired(lock: IO[bytes], kind: int) -> bool:
    try:
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
