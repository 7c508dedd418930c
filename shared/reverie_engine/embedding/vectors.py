"""Between float vectors and the int8 codes that Reverie stores and publishes."""

from struct import pack

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from reverie.protocol.events import Attributes, Event
from reverie.protocol.vectors import Vector

_DEFAULT_UNRELATED = 0.1  # the default model's is lower


class QueryVector(Struct):
    """A query's embedding. If the model shows them, also each word's part of it."""

    pooled: NDArray[np.float32]
    words: list[str] = []
    parts: NDArray[np.float32] | None = None
    leaning: NDArray[np.float32] | None = None  # what another process made of the parts


def unit(values: NDArray[np.floating]) -> NDArray[np.float32]:
    """The direction of a vector, or of each row of a matrix. Zero stays zero."""
    lengths = np.sqrt((values * values).sum(axis=-1, keepdims=True))
    return np.asarray(values / np.maximum(lengths, 1e-12), np.float32)


def quantise(values: ArrayLike) -> Vector | None:
    """The direction of the values, or None if they have none. Nothing here is trained on data.

    Bytes are codes already, and stay as they are.
    """
    codes = np.frombuffer(values if isinstance(values, bytes) else codes_of(values), np.int8)
    floats = codes.astype(np.float64)
    square = floats @ floats
    return Vector(codes.tobytes(), float(np.float32(square**-0.5))) if square else None


def codes_of(values: ArrayLike) -> bytes:
    """A signed byte for each value, with the largest at ±127; all 0 if they have no direction."""
    if isinstance(values, list):  # at a third of numpy's cost
        values = np.frombuffer(pack(f"{len(values)}d", *values))
    floats = np.asarray(values, float)
    largest = float(np.abs(floats).max(initial=0))
    if not 0 < largest < np.inf:
        return bytes(len(floats))
    return bytes(np.rint(floats / largest * 127).astype(np.int8))


def compact_embedding(event: Event) -> None:
    """Leaves only what the fold would keep of it: a seventh of the bytes, and nothing to parse."""
    if isinstance(event, Attributes) and isinstance(event.embedding, list):
        event.embedding = codes_of(event.embedding)


def dequantise(vector: Vector) -> NDArray[np.float32]:
    return np.frombuffer(vector.int8, np.int8) * np.float32(vector.scale)


def in_model(cosine: float, unrelated: float) -> float:
    """A threshold that suits the default model, for one that gives unrelated texts this cosine."""
    floor = max(unrelated - _DEFAULT_UNRELATED, 0) / (1 - _DEFAULT_UNRELATED)
    return floor + cosine * (1 - floor)
