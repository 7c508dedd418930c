"""Fits the probes for what a text says on the invented stories alone, and writes their weights."""

from collections import Counter
from pathlib import Path

import msgspec
import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks import stories
from reverie_engine.embedding.models import load_model
from reverie_engine.embedding.sources import ModelSettings
from reverie_engine.embedding.vectors import unit
from reverie_engine.text import probes

MARKS = ("hr", "hrfs", "c")  # of standing, lasting and chatter
LEAST_USES = 4
# How freely each sort of weight may grow.
WORD, CLASS, VECTOR = 0.5, 2.0, 4.0
# The words' own probe has this share in the one with vectors, which is better on unseen stories.
BLEND = 0.3


def logistic(features, labels: np.ndarray, ridge: float) -> tuple[np.ndarray, float]:
    """The weights and the bias."""

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights, odds = values[:-1], features @ values[:-1] + values[-1]
        error = expit(odds) - labels
        total = np.logaddexp(0, odds).sum() - labels @ odds + ridge * weights @ weights / 2
        return total, np.append(features.T @ error + ridge * weights, error.sum())

    found = minimize(loss, np.zeros(features.shape[1] + 1), jac=True, method="L-BFGS-B").x
    return found[:-1], float(found[-1])


def fitted(memories: list[dict], *, with_vectors: bool) -> probes.Weights:
    texts = [memory["content"] for memory in memories]
    found = [probes.features_of(text) for text in texts]
    uses = Counter(name for own in found for name in own)
    names = sorted(name for name, count in uses.items() if count >= LEAST_USES)
    scale = np.array([CLASS if name.startswith("<") else WORD for name in names])
    matrix = np.array([[name in own for name in names] for own in found], float)
    if with_vectors:
        vectors = unit(load_model(ModelSettings()).embed(texts))
        matrix, scale = np.hstack([matrix, vectors]), np.append(scale, [VECTOR] * len(vectors.T))
    columns, bias = [], []
    for marks in MARKS:
        labels = np.array([memory["metadata"]["mark"] in marks for memory in memories], float)
        weights, own = logistic(sparse.csr_matrix(matrix * scale), labels, 4 if with_vectors else 1)
        columns.append((weights * scale).round(2))
        bias.append(round(own, 2))
    table = np.array(columns)
    features = dict(zip(names, table.T.tolist(), strict=False))
    return probes.Weights(bias, features, table[:, len(names) :].tolist() if with_vectors else [])


def blended(words: probes.Weights, both: probes.Weights) -> probes.Weights:
    def mixed(own, other) -> list:
        return (BLEND * np.array(own) + (1 - BLEND) * np.array(other)).round(2).tolist()

    features = {name: mixed(own, both.features[name]) for name, own in words.features.items()}
    return probes.Weights(mixed(words.bias, both.bias), features, mixed(0, both.axes))


def main() -> None:
    memories = [memory for story in stories.load() for memory in story.memories]
    words, both = (fitted(memories, with_vectors=flag) for flag in (False, True))
    weights = {"words": words, "with_vectors": blended(words, both)}
    Path(probes.__file__).with_suffix(".json").write_bytes(msgspec.json.encode(weights) + b"\n")


if __name__ == "__main__":
    main()
