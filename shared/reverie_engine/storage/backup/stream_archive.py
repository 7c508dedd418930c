"""Checking JetStream's snapshot of one stream: that it is whole, and which servers can open it.

A backup's hash covers only what arrived, and a server can send half of a snapshot and call it done.
Inside the compression is a tar of the store's files or, from 2.15, an archive of NATS's own.
"""

import tarfile
from collections.abc import Iterable

from reverie.protocol.errors import Damaged
from reverie_engine.storage.backup import s2

_TAR_SERVER = (2, 10)
_NATS_ARCHIVE_SERVER = (2, 15)
_NATS_ARCHIVE_MAGIC = b"NATSARC"
_NATS_ARCHIVE_END = bytes(5)  # an entry whose five fields are zero
_TAR_END = bytes(tarfile.BLOCKSIZE)  # twice
_TAR_ERROR_FILE = "errors.txt"


def check(stream: str, chunks: Iterable[bytes]) -> tuple[int, int]:
    """The version of the oldest server that opens the snapshot. Raises unless it is whole."""
    reader = s2.Reader(chunks)
    try:
        start = reader.read(tarfile.BLOCKSIZE)
        if start.startswith(_NATS_ARCHIVE_MAGIC):
            _check_nats_archive(reader)
            return _NATS_ARCHIVE_SERVER
        _check_tar(reader, start)
        return _TAR_SERVER
    except (ValueError, tarfile.HeaderError) as error:
        raise Damaged(
            f"the backup lacks part of {stream}, which was lost as it was written ({error})"
        ) from None


def _check_nats_archive(reader: s2.Reader) -> None:
    """These are sent in chunks that ignore block boundaries, so a lost one breaks the blocks."""
    if reader.ending(len(_NATS_ARCHIVE_END)) != _NATS_ARCHIVE_END:
        raise ValueError("it has no end marker")


def _check_tar(reader: s2.Reader, header: bytes) -> None:
    """A chunk of these may be a whole block. Losing one moves every header after it."""
    while header != _TAR_END:
        entry = tarfile.TarInfo.frombuf(header, "utf-8", "replace")
        if entry.name == _TAR_ERROR_FILE:
            raise ValueError("the server could not read its own files")
        padding = -entry.size % tarfile.BLOCKSIZE
        reader.skip(entry.size + padding)
        header = reader.read(tarfile.BLOCKSIZE)
    if reader.read(len(_TAR_END) + 1) != _TAR_END:
        raise ValueError("it has no end marker")
