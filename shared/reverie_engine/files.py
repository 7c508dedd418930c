"""Writing a file so that it is either whole or not there."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from reverie.protocol.errors import InvalidInput


@contextmanager
def whole_file(name: str) -> Iterator[IO[bytes]]:
    """A file that only its owner can read, and that takes its name once complete. `-` is stdout."""
    if name == "-":
        if sys.stdout.isatty():
            raise InvalidInput("this writes binary data: name a file, or redirect the output")
        yield sys.stdout.buffer
        return
    path = Path(name)
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise InvalidInput(f"cannot write {name}: name a file in a folder that exists")
    descriptor, temporary = tempfile.mkstemp(".part", f".{path.name}.", path.parent)
    try:
        with os.fdopen(descriptor, "w+b") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
