"""Between float vectors and the int8 codes that Reverie stores and publishes."""

from array import array

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from reverie.embedding.space import Vector


class QueryVector(Struct):
    """A query's embedding. If the model shows them, also each word's part of it."""

    pooled: NDArray[np.float32]
    words: list[str] = []
    parts: NDArray[np.float32] | None = None


def unit(values: NDArray[np.floating]) -> NDArray[np.float32]:
    """The direction of a vector, or of each row of a matrix. Zero stays zero."""
    lengths = np.sqrt((values * values).sum(axis=-1, keepdims=True))
    return np.asarray(values / np.maximum(lengths, 1e-12), np.float32)


def quantise(values: ArrayLike) -> Vector | None:
    """The direction of the values, or None if they have none. Nothing here is trained on data."""
    floats = (
        np.frombuffer(array("d", values)) if isinstance(values, list) else np.asarray(values, float)
    )
    largest = float(np.abs(floats).max())
    if not 0 < largest < np.inf:
        return None
    codes = np.rint(floats / largest * 127)
    return Vector(codes.astype(np.int8).tobytes(), float(np.float32((codes @ codes) ** -0.5)))


def dequantise(vector: Vector) -> NDArray[np.float32]:
    return np.frombuffer(vector.int8, np.int8) * np.float32(vector.scale)
