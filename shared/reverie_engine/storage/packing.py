"""The container of snapshots and `.hrm` files: a JSON header and compressed columns.

    magic (8 bytes) | format version, header size (2 × u32) | header
    for each column, in blocks of 1 MiB:  stored size, frame size (2 × u32) | zstd frame | padding
    SHA-256 of all the above

Numbers are little-endian. The header lists the columns, and no code is ever loaded from a file.
"""

import hashlib
import struct
from collections.abc import Callable, Generator, Iterator

import msgspec
import zstandard
from msgspec import Raw, Struct

from reverie.protocol.errors import Damaged
from reverie_engine.hrm.columns import Table

MAGIC = b"\x89HRM\r\n\x1a\n"
FORMAT_VERSION = 1

_PAIR = struct.Struct("<II")
_BLOCK_BYTES = 1 << 20
_MAX_HEADER_BYTES = 256 << 20
# Writers pad a block to this ratio, so a reader never holds more than 64 times what it was given.
_MAX_RATIO = 64


class _Header(Struct):
    about: Raw
    columns: list[tuple[str, str, int]]  # name, `array` type code, size in bytes


def pack(about: Struct, table: Table) -> Iterator[bytes]:
    """The container, piece by piece. The table must not change meanwhile."""
    digest = hashlib.sha256()
    for piece in _pieces(about, table):
        digest.update(piece)
        yield piece
    yield digest.digest()


def _pieces(about: Struct, table: Table) -> Iterator[bytes]:
    columns = [(name, column.values) for name, column in table.columns()]
    listed: list[tuple[str, str, int]] = [
        (name, values.typecode, len(values) * values.itemsize) for name, values in columns
    ]
    header = msgspec.json.encode(_Header(Raw(msgspec.json.encode(about)), listed))
    yield MAGIC + _PAIR.pack(FORMAT_VERSION, len(header)) + header
    compress = zstandard.ZstdCompressor(level=1).compress
    for _, values in columns:
        with memoryview(values).cast("B") as data:
            for start in range(0, len(data), _BLOCK_BYTES):
                block = bytes(data[start : start + _BLOCK_BYTES])
                frame = compress(block)
                stored = frame.ljust(-(-len(block) // _MAX_RATIO), b"\0")
                yield _PAIR.pack(len(stored), len(frame)) + stored


class Unpacker:
    """Fills a table from bytes as they arrive. `make` creates it from the header's `about`."""

    def __init__(self, make: Callable[[bytes], Table]) -> None:
        self._buffer = bytearray()
        self._digest = hashlib.sha256()
        self._steps = self._parse(make)
        self._needed: int | None = next(self._steps)

    def feed(self, data: bytes) -> None:
        self._buffer += data
        while self._needed is not None and len(self._buffer) >= self._needed:
            with memoryview(self._buffer) as buffered:
                piece = bytes(buffered[: self._needed])
            del self._buffer[: self._needed]
            try:
                self._needed = self._steps.send(piece)
            except StopIteration:
                self._needed = None
            except (msgspec.DecodeError, zstandard.ZstdError, ValueError, RecursionError) as error:
                raise Damaged(f"it is corrupt ({str(error)[:100]})") from None
        if self._needed is None and self._buffer:
            raise Damaged("it has data after its end")

    def finish(self) -> None:
        if self._needed is not None:
            raise Damaged("it is cut short")

    def _take(self, size: int) -> Generator[int, bytes, bytes]:
        piece = yield size
        self._digest.update(piece)
        return piece

    def _parse(self, make: Callable[[bytes], Table]) -> Generator[int, bytes, None]:
        if (yield from self._take(len(MAGIC))) != MAGIC:
            raise Damaged("it is not in the .hrm format")
        version, size = _PAIR.unpack((yield from self._take(_PAIR.size)))
        if version > FORMAT_VERSION:
            raise Damaged(f"it has format {version}, from a newer Reverie")
        if size > _MAX_HEADER_BYTES:
            raise ValueError("header too large")
        header = msgspec.json.decode((yield from self._take(size)), type=_Header)
        columns = dict(make(bytes(header.about)).columns())
        decompress = zstandard.ZstdDecompressor().decompress
        for name, type_code, size in header.columns:
            if name not in columns or columns[name].values.typecode != type_code:
                raise Damaged(f"it has a column {name[:40]!r} that this Reverie does not know")
            for start in range(0, size, _BLOCK_BYTES):
                expected = min(_BLOCK_BYTES, size - start)
                stored, used = _PAIR.unpack((yield from self._take(_PAIR.size)))
                if not expected / _MAX_RATIO <= stored <= 2 * _BLOCK_BYTES:
                    raise ValueError("impossible block size")
                frame = (yield from self._take(stored))[:used]
                if zstandard.frame_content_size(frame) != expected:
                    raise ValueError("wrong block size")
                columns[name].extend_bytes(decompress(frame))
        if (yield 32) != self._digest.digest():
            raise ValueError("wrong checksum")
