"""Any number of distinct memories made of real sentences, with vectors.

A memory is two sentences of the data sets that stand near each other. Embedding a million texts
would take half an hour, so its vector is the normalised sum of theirs.
"""

import asyncio
import random
import re
from collections.abc import Iterator
from contextlib import closing
from functools import cache

import numpy as np
import platformdirs

from benchmarks import datasets
from reverie_engine.embedding.embedder import Embedder
from reverie_engine.embedding.models import load_model
from reverie_engine.embedding.sources import ModelSettings
from reverie_engine.embedding.vectors import dequantise

CACHE = platformdirs.user_cache_path("reverie-benchmarks", ensure_exists=True)
# `make models` exports these.
MULTILINGUAL = str(CACHE / "models" / "paraphrase-multilingual-MiniLM-L12-v2")
RERANKER = str(CACHE / "models" / "ms-marco-MiniLM-L6-v2")
START = 1_640_995_200  # 2022-01-01
SPAN = 3 * 365 * 86_400
SOURCES = ("user", "assistant", "ada", "bo")


@cache
def sentences() -> list[str]:
    texts = (memory["content"] for one in datasets.conversations() for memory in one.memories)
    parts = (part.strip(" -*#") for text in texts for part in re.split(r"(?<=[.!?])\s+|\n", text))
    prose = (part for part in parts if 25 <= len(part) <= 200 and part[-1] in ".!?")
    return list(dict.fromkeys(prose))


@cache
def sentence_vectors() -> np.ndarray:
    path = CACHE / f"sentences-{len(sentences())}.npy"
    if not path.exists():
        raise SystemExit("Run `python -m benchmarks.corpus` first")
    return np.load(path)


def queries(count: int, seed: int = 0) -> list[str]:
    questions = [text for one in datasets.conversations() for text, _ in one.questions]
    return random.Random(seed).sample(questions, count)


def memories(count: int, seed: int = 0) -> Iterator[tuple[dict, np.ndarray]]:
    """`remember` fields in time order, each with its vector."""
    texts, vectors = sentences(), sentence_vectors()
    order = np.random.default_rng(seed).permutation(len(texts))
    for number in range(count):
        lap, place = divmod(number, len(texts))
        first = int(order[place])
        second = (first + 1 + lap * 7 + seed) % len(texts)
        vector = vectors[first] + vectors[second]
        fields = {
            "content": f"{texts[first]} {texts[second]}",
            "ts": START + number * SPAN // count,
            "source": SOURCES[number % len(SOURCES)],
            "conversation": f"c{number // 20}",
            "metadata": {"n": number % 1000},
        }
        yield fields, vector / np.linalg.norm(vector)


async def main() -> None:
    path = CACHE / f"sentences-{len(sentences())}.npy"
    if not path.exists():
        with closing(Embedder(load_model(ModelSettings()))) as embedder:
            embedded = await embedder.texts(sentences(), print)
        np.save(path, np.array([dequantise(own[0]) for own in embedded]))
    print(f"{len(sentences()):,} sentences embedded in {path}")


if __name__ == "__main__":
    asyncio.run(main())
