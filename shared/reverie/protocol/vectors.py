"""Vectors as they travel, and the space that they live in. A client loads no numpy for these."""

from msgspec import Struct


class Space(Struct, frozen=True):
    """Where vectors live. Vectors of two spaces are never compared."""

    model: str
    revision: str
    dimensions: int


DEFAULT_SPACE = Space("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9", 384)
PROBE = "What size are the vectors?"  # a text that any working model embeds


class Vector(Struct, gc=False):
    """`int8` times `scale` has length 1. In JSON, `int8` is base64."""

    int8: bytes
    scale: float
