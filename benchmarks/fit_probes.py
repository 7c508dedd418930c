"""Fits the probes for what a text says on the invented stories alone, and writes their weights."""

from collections import Counter
from pathlib import Path

import msgspec
import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks import announcements, corpus, stories
from reverie_engine.embedding.models import Model, load_model
from reverie_engine.embedding.sources import ModelSettings
from reverie_engine.embedding.vectors import codes_of, unit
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


def fitted(memories: list[dict], model: Model | None) -> probes.Weights:
    texts = [memory["content"] for memory in memories]
    found = [probes.features_of(text) for text in texts]
    uses = Counter(name for own in found for name in own)
    names = sorted(name for name, count in uses.items() if count >= LEAST_USES)
    scale = np.array([CLASS if name.startswith("<") else WORD for name in names])
    matrix = np.array([[name in own for name in names] for own in found], float)
    if model:
        vectors = unit(model.embed(texts))
        matrix, scale = np.hstack([matrix, vectors]), np.append(scale, [VECTOR] * len(vectors.T))
    columns, bias = [], []
    for marks in MARKS:
        labels = np.array([memory["metadata"]["mark"] in marks for memory in memories], float)
        weights, own = logistic(sparse.csr_matrix(matrix * scale), labels, 4 if model else 1)
        columns.append((weights * scale).round(2))
        bias.append(round(own, 2))
    table = np.array(columns)
    features = dict(zip(names, table.T.tolist(), strict=False))
    return probes.Weights(bias, features, table[:, len(names) :].tolist() if model else [])


def blended(words: probes.Weights, both: probes.Weights) -> probes.Weights:
    def mixed(own, other) -> list:
        return (BLEND * np.array(own) + (1 - BLEND) * np.array(other)).round(2).tolist()

    features = {name: mixed(own, both.features[name]) for name, own in words.features.items()}
    return probes.Weights(mixed(words.bias, both.bias), features, mixed(0, both.axes))


def change_axis(model: Model) -> list[int]:
    """A ridge regression on the example sentences."""
    changes, plain = announcements.CHANGES, announcements.PLAIN
    vectors = unit(model.embed(changes + plain))
    vectors -= vectors.mean(axis=0)
    labels = np.repeat([1, -1], [len(changes), len(plain)])
    axis = vectors.T @ np.linalg.solve(vectors @ vectors.T + np.eye(len(labels)), labels)
    return np.frombuffer(codes_of(axis), np.int8).tolist()


def main() -> None:
    memories = [memory for story in stories.load() for memory in story.memories]
    weights = {"words": fitted(memories, None)}
    for settings in (ModelSettings(), ModelSettings(corpus.MULTILINGUAL)):
        model = load_model(settings)
        own = weights[probes.family_of(model.space)] = blended(
            weights["words"], fitted(memories, model)
        )
        own.change = change_axis(model)
    Path(probes.__file__).with_suffix(".json").write_bytes(msgspec.json.encode(weights) + b"\n")


if __name__ == "__main__":
    main()
