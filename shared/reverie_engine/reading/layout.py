"""A map of an agent's memories in two dimensions, on which near means similar.

A few hundred landmarks are laid out by t-SNE, and then frozen. Any vector gets its place from its
nearest landmarks alone, so a memory keeps its place whatever else comes and goes.
"""

import numpy as np

from reverie_engine.embedding.vectors import unit
from reverie_engine.hrm.columns import Array, Table

TRAINING_ROWS = 4096
_LANDMARKS = 320
_NEIGHBOURS = 4
_STEPS = 300


class Layout(Table):
    def __init__(self, vectors: Array) -> None:
        rng = np.random.default_rng(0)
        self._centre = vectors.mean(axis=0) * (len(vectors) > 8)
        centred = unit(vectors - self._centre)
        self._exact = len(centred) <= _LANDMARKS
        self._landmarks = centred if self._exact else unit(_k_means(centred, _LANDMARKS, rng)[0])
        self._places = _t_sne(self._landmarks, rng)
        cluster_count = min(14, round(len(self._places) ** 0.5 / 1.3))
        _, self._clusters = _k_means(self._places, cluster_count, rng)
        self._scatter = rng.normal(size=(vectors.shape[1], 2))

    def place(self, vectors: Array) -> tuple[Array, Array]:
        """Each vector's x and y, within about [-1, 1], and its cluster."""
        centred = unit(vectors - self._centre)
        cosines = centred @ self._landmarks.T
        count = min(_NEIGHBOURS, len(self._landmarks))
        nearest = np.argpartition(-cosines, count - 1, axis=1)[:, :count]
        close = np.take_along_axis(cosines, nearest, axis=1)
        best = np.take_along_axis(nearest, close.argmax(axis=1)[:, None], axis=1)[:, 0]
        # A landmark far away on the map must not drag a point into the space between clusters.
        apart = np.square(self._places[nearest] - self._places[best, None]).sum(axis=2)
        weights = np.exp(8 * (close - close.max(axis=1, keepdims=True)) - apart / 0.05)
        weights /= weights.sum(axis=1, keepdims=True)
        places = (weights[..., None] * self._places[nearest]).sum(axis=1)
        jitter = 0.03 * (centred - self._landmarks[best]) @ self._scatter
        return places + jitter, self._clusters[best]


def _k_means(points: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    centres = points[rng.choice(len(points), max(count, 1), replace=False)]
    for _ in range(8):
        labels = (points @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
        members = (labels == np.arange(len(centres))[:, None]).astype(points.dtype)
        sizes = members.sum(axis=1, keepdims=True)
        centres = np.where(sizes > 0, members @ points / np.maximum(sizes, 1), centres)
    return centres, labels


def _t_sne(points: Array, rng: np.random.Generator) -> Array:
    size = len(points)
    if size < 2:
        return np.zeros((size, 2), np.float32)
    distances = 1 - points @ points.T
    np.fill_diagonal(distances, np.inf)
    # Affinity by rank, which needs no search for each point's bandwidth.
    affinity = np.exp(-distances.argsort(axis=1).argsort(axis=1) / min(6, size / 8 + 0.5))
    np.fill_diagonal(affinity, 0)
    affinity = ((affinity + affinity.T) / (2 * affinity.sum())).astype(np.float32)
    places = rng.normal(0, 0.01, (size, 2)).astype(np.float32)
    velocity = np.zeros_like(places)
    for step in range(_STEPS):
        squares = np.square(places).sum(axis=1)
        kernel = 1 / (1 + squares[:, None] + squares - 2 * places @ places.T)
        np.fill_diagonal(kernel, 0)
        force = (affinity * (6 if step < _STEPS // 4 else 1) - kernel / kernel.sum()) * kernel
        gradient = force.sum(axis=1)[:, None] * places - force @ places
        velocity = 0.8 * velocity - size / 3 * gradient
        places = places + velocity
    places -= (places.max(axis=0) + places.min(axis=0)) / 2
    return places / np.maximum(np.abs(places).max(axis=0), 1e-9)
