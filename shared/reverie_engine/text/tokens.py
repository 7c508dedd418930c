"""What a text costs a language model."""

import re

_PIECE = re.compile(r"[A-Za-z]{1,6}|\d{1,2}|\S|\n")
_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}")  # whose letters make no words


def tokens(text: str) -> int:
    """An estimate that is above what common tokenizers count for ordinary text."""
    size = len(text.encode())
    pieces = len(_PIECE.findall(text)) + len(_UUID.findall(text)) * 8
    return max(pieces + (size - len(text)) // 2, -(-size * 2 // 7))
