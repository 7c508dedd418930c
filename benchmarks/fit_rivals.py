"""Fits the odds behind suggestions, and scores each timeline with weights fitted without it."""

import asyncio
import json

import numpy as np

from benchmarks import datasets, fit, restatements, stories
from benchmarks.fit_probes import logistic
from reverie.protocol import times
from reverie_engine.hrm.view import View
from reverie_engine.ranking import weights
from reverie_engine.ranking.kinds import says_something
from reverie_engine.ranking.rivals import Pair, Rivals

RIDGE = 10
Example = tuple[Pair, bool]


def examples(store: datasets.Conversation, vectors: dict) -> list[Example]:
    hrm = fit.store(store, "turns", vectors)
    rivals = Rivals(View(hrm, times.now()))
    ids = [memory["memory_id"] for memory in store.memories]
    rows = [row for row in np.flatnonzero(rivals.eligible).tolist() if says_something(hrm, row)]
    pairs = (pair for row in rows for pair in rivals.of(row))
    return [(pair, (ids[pair.old], ids[pair.new]) in store.replaces) for pair in pairs]


def fitted(some: list[Example]) -> dict[str, float]:
    names = [name for name in some[0][0].features if name != "bias"]
    features = np.array([[own.features[name] for name in names] for own, _ in some])
    mean, spread = features.mean(axis=0), np.maximum(features.std(axis=0), 0.1)
    found, bias = logistic((features - mean) / spread, np.array([is_ for _, is_ in some]), RIDGE)
    values = [bias - found @ (mean / spread), *found / spread]
    return {
        name: round(float(value), 2) for name, value in zip(["bias", *names], values, strict=True)
    }


def main() -> None:
    timelines = datasets.timelines()
    invented = [story for story in stories.load() if story.replaces]
    invented += [store for store in restatements.stores(fitted=True) if len(store.memories) < 100]
    # A long friendly chat, in which hardly any of the many alike turns outdates another.
    invented.append(datasets.conversations()[0])
    vectors = asyncio.run(fit.vectors_by_text(timelines + invented))
    always = [one for store in invented for one in examples(store, vectors)]
    own = {store.name: examples(store, vectors) for store in timelines}
    whole = fitted(always + [one for some in own.values() for one in some])
    print("OUTDATING =", json.dumps(whole, indent=4))

    scored = []
    for name, tested in own.items():
        values = fitted(always + [one for other in own.keys() - {name} for one in own[other]])
        scored += [(pair.confidence(values), right) for pair, right in tested]
    total = sum(len(store.replaces) for store in timelines)
    for least in sorted({weights.SUGGESTED, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5}):
        made = [right for confidence, right in scored if confidence >= least]
        print(f"from {least}: precision {np.mean(made):.3f}, recall {sum(made) / total:.3f}")


if __name__ == "__main__":
    main()
