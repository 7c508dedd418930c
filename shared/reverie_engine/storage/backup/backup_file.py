"""The backup file.

It is a magic number and then frames, each a type byte, a 4-byte length and a body. `V` frames hold
values of the state stream. A stream is an `S` frame with its configuration and `D` frames of data.
The last frame, `H`, is the SHA-256 of all that came before it.
"""

import hashlib
import itertools
import struct
from collections.abc import Iterator
from typing import IO, Any

import msgspec

from reverie.protocol import subjects
from reverie.protocol.errors import Damaged, InvalidInput
from reverie_engine.log import streams
from reverie_engine.storage.backup import stream_archive

MAGIC = b"REVERIE-BACKUP-1\n"
VALUE, STREAM, DATA, HASH = b"V", b"S", b"D", b"H"
# What is derived comes first, so it is never ahead of the log that it is restored with.
ORDER = (streams.SNAPSHOTS, streams.T3, streams.WORLDS, streams.SUBSTRATE, streams.MEMORY)

_FRAME = struct.Struct("<cI")
_MAX_FRAME_BYTES = 64 << 20


class SavedStream(msgspec.Struct):
    name: str
    config: dict[str, Any]
    state: dict[str, Any]
    start: int  # of its first `D` frame in the file


class Contents(msgspec.Struct):
    digest: str
    values: list[tuple[str, bytes]]
    streams: list[SavedStream]
    oldest_server: tuple[int, int] = (0, 0)  # that can restore it


class _StreamFrame(msgspec.Struct):
    config: dict[str, Any]
    state: dict[str, Any]


class BackupWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._digest = hashlib.sha256(MAGIC)
        file.write(MAGIC)

    def write(self, kind: bytes, body: bytes) -> None:
        for part in (_FRAME.pack(kind, len(body)), body):
            self._digest.update(part)
            self._file.write(part)

    def finish(self) -> None:
        self.write(HASH, self._digest.digest())
        self._file.flush()


def verify(file: IO[bytes]) -> Contents:
    """What the file holds. Raises unless its hash is right and every stream in it is whole."""
    try:
        contents = _index(file)
    except msgspec.DecodeError:
        raise _corrupt() from None
    names = tuple(saved.name for saved in contents.streams)
    if names != ORDER:
        raise InvalidInput(f"the backup does not hold Reverie's streams, but {list(names)}")
    if not all(subject.startswith(subjects.state("")) for subject, _ in contents.values):
        raise InvalidInput("the backup holds a value that is not Reverie's")
    contents.oldest_server = max(
        stream_archive.check(saved.name, chunks(file, saved)) for saved in contents.streams
    )
    return contents


def chunks(file: IO[bytes], saved: SavedStream) -> Iterator[bytes]:
    """JetStream's snapshot of the stream."""
    file.seek(saved.start)
    for _, body in itertools.takewhile(lambda frame: frame[0] == DATA, _frames(file)):
        yield body


def _index(file: IO[bytes]) -> Contents:
    file.seek(0)
    if file.read(len(MAGIC)) != MAGIC:
        raise InvalidInput("this is not a file from `reverie backup`")
    digest = hashlib.sha256(MAGIC)
    values, saved = [], []
    for kind, body in _frames(file):
        if kind == HASH:
            break
        digest.update(_FRAME.pack(kind, len(body)) + body)
        if kind == VALUE:
            values.append(msgspec.json.decode(body, type=tuple[str, bytes]))
        elif kind == STREAM:
            frame = msgspec.json.decode(body, type=_StreamFrame)
            name = str(frame.config.get("name"))
            saved.append(SavedStream(name, frame.config, frame.state, file.tell()))
    if body != digest.digest() or file.read(1):
        raise _corrupt()
    return Contents(digest.hexdigest(), values, saved)


def _frames(file: IO[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Frames from the file's position. The caller stops at the last, so an end is an error."""
    while True:
        head = file.read(_FRAME.size)
        if len(head) != _FRAME.size:
            raise _corrupt()
        kind, size = _FRAME.unpack(head)
        body = file.read(min(size, _MAX_FRAME_BYTES))
        if len(body) != size:
            raise _corrupt()
        yield kind, body


def _corrupt() -> Damaged:
    return Damaged("the backup is cut short or corrupt")
