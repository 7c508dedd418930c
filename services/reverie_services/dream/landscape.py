"""The energy landscape of a shortlist: drifting across it, and judging where a scene lands.

The energy at v is −ln Σ k(v, xᵢ) over the shortlist, for an RBF kernel k, so it is low among
memories and high between them. The drift runs in the shortlist's top principal axes.
"""

import numpy as np

from reverie_engine.embedding.vectors import in_model
from reverie_engine.hrm.columns import Array

SIGMA = 0.7  # of the RBF kernel
STEP, TEMPERATURE, SOUL_PULL = 0.01, 0.1, 0.15
STEPS = 20  # a hundred would wash the seeds out
AXES = 16
# Below this band a scene is noise, and above it a copy.
PLAUSIBLE = (0.35, 0.95)


class Landscape:
    def __init__(
        self, vectors: Array, soul: Array | None, rng: np.random.Generator, unrelated: float = 0
    ) -> None:
        self._noise, self._copy = (in_model(cosine, unrelated) for cosine in PLAUSIBLE)
        self._vectors, self._rng = vectors, rng
        self._mean = vectors.mean(axis=0)
        centred = (vectors - self._mean).astype(np.float64)
        variances, mixes = np.linalg.eigh(centred @ centred.T)
        top = np.flatnonzero(variances > 1e-9)[::-1][:AXES]
        self._axes = centred.T @ mixes[:, top] / np.sqrt(variances[top])
        self.points = self.project(vectors)
        self._soul = self.project(self._mean if soul is None else soul)

    def project(self, vectors: Array) -> Array:
        return (vectors - self._mean) @ self._axes

    def energy(self, point: Array) -> float:
        return float(-np.log(self._kernel(point).sum()))

    def gradient(self, points: Array) -> Array:
        """Of the energy at each point: away from the memories' mean, as the kernel weighs them."""
        weights = self._kernel(points)
        mean = weights @ self.points / weights.sum(axis=-1, keepdims=True)
        return (points - mean) / SIGMA**2

    def drift(self, points: Array) -> Array:
        """Where each point is after a Langevin rollout."""
        noise = np.sqrt(2 * STEP * TEMPERATURE / max(points.shape[-1], 1))
        for _ in range(STEPS):
            force = self.gradient(points) + SOUL_PULL * (points - self._soul)
            points = points - STEP * force + noise * self._rng.normal(size=points.shape)
        return points

    def triage(self, vector: Array, sources: int) -> tuple[str | None, float, float]:
        """Why a scene is rejected, or None; its largest cosine; its expected free energy."""
        similarity, point = float((self._vectors @ vector).max()), self.project(vector)
        novelty = 1 - similarity
        free_energy = float(np.linalg.norm(point - self._soul)) + self.energy(point) - novelty
        faults = {
            "one_source": sources < 2,
            "noise": similarity < self._noise,
            "copy": similarity > self._copy,
        }
        fault = next((name for name, found in faults.items() if found), None)
        return fault, similarity, free_energy

    def _kernel(self, points: Array) -> Array:
        distances = np.square(points[..., None, :] - self.points).sum(axis=-1)
        return np.exp(-distances / (2 * SIGMA**2))
