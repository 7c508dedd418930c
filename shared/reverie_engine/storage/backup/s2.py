"""Reading S2, the compression of JetStream's snapshots: Snappy, plus a copy that repeats an offset.

Decoding in Python is slow, but each block states its size. So `Reader` decodes only the blocks that
are read from, and steps over the rest. Malformed input raises `ValueError`.
"""

from collections.abc import Iterable, Iterator

_COMPRESSED, _STORED, _FIRST_SKIPPABLE = 0x00, 0x01, 0x80
_HEAD_BYTES = _CHECKSUM_BYTES = 4
_MAX_BLOCK_BYTES = 4 << 20
# For a repeat with this length code: how many bytes hold its length, and what is added to them.
_LONG_REPEATS = {5: (1, 8), 6: (2, 260), 7: (3, 65540)}


class _Block:
    def __init__(self, kind: int, body: bytes) -> None:
        self._data = body[_CHECKSUM_BYTES:]
        self._compressed = kind == _COMPRESSED
        self.size = _varint(self._data)[0] if self._compressed else len(self._data)
        if self.size > _MAX_BLOCK_BYTES:
            raise ValueError("a block is too large")

    def content(self) -> bytes:
        if self._compressed:
            self._data, self._compressed = _decode(self._data), False
        return self._data


class Reader:
    """The content of an S2 stream that arrives in pieces of any size."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._blocks = _blocks(pieces)
        self._block = _Block(_STORED, b"")
        self._offset = 0  # in the block

    def read(self, size: int) -> bytes:
        """Fewer bytes than asked for only at the end."""
        data = b""
        while len(data) < size and self._has_more():
            part = self._block.content()[self._offset : self._offset + size - len(data)]
            self._offset += len(part)
            data += part
        return data

    def skip(self, size: int) -> None:
        while size and self._has_more():
            step = min(size, self._block.size - self._offset)
            self._offset += step
            size -= step

    def ending(self, size: int) -> bytes:
        """The stream's last few bytes."""
        previous = _Block(_STORED, b"")
        for block in self._blocks:
            previous, self._block = self._block, block
        self._offset = self._block.size
        before = previous.content() if self._block.size < size else b""
        return (before + self._block.content())[-size:]

    def _has_more(self) -> bool:
        while self._offset == self._block.size:
            block = next(self._blocks, None)
            if block is None:
                return False
            self._block, self._offset = block, 0
        return True


def _blocks(pieces: Iterable[bytes]) -> Iterator[_Block]:
    """Each block is a type byte, a 3-byte length and a body."""
    pending = bytearray()
    for piece in pieces:
        pending += piece
        while len(pending) >= _HEAD_BYTES:
            kind = pending[0]
            end = _HEAD_BYTES + int.from_bytes(pending[1:_HEAD_BYTES], "little")
            if _STORED < kind < _FIRST_SKIPPABLE:
                raise ValueError("a block is of no known type")
            if len(pending) < end:
                break
            if kind < _FIRST_SKIPPABLE:
                yield _Block(kind, bytes(pending[_HEAD_BYTES:end]))
            del pending[:end]
    if pending:
        raise ValueError("the last block is cut short")


def _varint(data: bytes) -> tuple[int, int]:
    """The number at the start, and where it ends."""
    number = 0
    for index, byte in enumerate(data[:5]):
        number |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return number, index + 1
    raise ValueError("a block does not state its size")


def _decode(data: bytes) -> bytes:
    """A block is literals, and copies of what came `offset` bytes before. A tag says which."""
    size, at = _varint(data)
    out = bytearray()
    offset = 0

    def take(count: int) -> int:
        nonlocal at
        at += count
        return int.from_bytes(data[at - count : at], "little")

    while at < len(data):
        tag = take(1)
        kind, code = tag & 3, tag >> 2
        if kind == 0:
            length = 1 + (code if code < 60 else take(code - 59))
            out += data[at : at + length]
            at += length
            continue
        if kind == 1:
            near = (code >> 3) << 8 | take(1)
            length = 4 + (code & 7)
            if near:
                offset = near
            elif code & 7 in _LONG_REPEATS:
                count, base = _LONG_REPEATS[code & 7]
                length = base + take(count)
        else:
            offset = take(2 if kind == 2 else 4)
            length = 1 + code
        start = len(out) - offset
        if offset == 0 or start < 0 or len(out) + length > size:
            raise ValueError("a copy is out of range")
        if length <= offset:
            out += out[start : start + length]
        else:  # the copy runs into its own output
            out += (out[start:] * (length // offset + 1))[:length]
    if len(out) != size:
        raise ValueError("a block is not of its stated size")
    return bytes(out)
