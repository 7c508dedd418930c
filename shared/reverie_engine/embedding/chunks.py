"""Cutting a long text into passages, so that no part of it is beyond a model's reach."""

import re
from collections.abc import Iterator

# In bytes, which follow tokens better than words do: 600 are about 100 English words or 200 Chinese
# characters. A longer text is cut finer, so that one sentence is not lost among many.
WHOLE_BYTES = 600
CHUNK_BYTES = 280
# All of a memory's vectors travel in one message, beside its text.
_VECTOR_BUDGET_BYTES = 500_000

_BOUNDARIES = (
    re.compile(r"(?<=[.!?]\s)|(?<=[\n。！？])"),
    re.compile(r"(?<=\s)"),
    re.compile(r"(?=.)", re.DOTALL),
)


def split(text: str, dimensions: int) -> list[str]:
    """Passages of whole sentences where possible, else of whole words."""
    size = len(text.encode())
    most_chunks = _VECTOR_BUDGET_BYTES // (dimensions * 4 // 3 + 50)
    limit = max(CHUNK_BYTES, 2 * size // most_chunks + 1)
    if size <= WHOLE_BYTES:
        return [text]
    chunks, used = [""], 0
    for piece in _pieces(text, limit):
        length = len(piece.encode())
        if used + length > limit:
            chunks.append("")
            used = 0
        chunks[-1] += piece
        used += length
    return [stripped for chunk in chunks if (stripped := chunk.strip())]


def _pieces(text: str, limit: int, level: int = 0) -> Iterator[str]:
    for piece in _BOUNDARIES[level].split(text):
        if len(piece.encode()) > limit:
            yield from _pieces(piece, limit, level + 1)
        else:
            yield piece
