"""Embedding models. Their calls block, and several threads may make them at once."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from reverie.protocol.errors import Unavailable
from reverie.protocol.ids import key_of
from reverie.protocol.vectors import DEFAULT_SPACE, PROBE, Space
from reverie_engine.embedding.endpoint import EndpointModel
from reverie_engine.embedding.graphs import Graph, pooling_of
from reverie_engine.embedding.sources import ModelSettings, locate
from reverie_engine.embedding.vectors import QueryVector

_MAX_TOKENS = 512


class Model(Protocol):
    @property
    def job_size(self) -> int:
        """Passages worth one call. Others wait behind a job, so it is kept short."""

    @property
    def space(self) -> Space: ...

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One row for each text."""

    def embed_query(self, text: str) -> QueryVector: ...


@cache
def load_model(settings: ModelSettings) -> Model:
    model: Model = (
        EndpointModel(settings.model, settings.url, settings.api_key)
        if settings.url
        else OnnxModel(settings.model)
    )
    return _Prefixed(model, settings) if settings.query_prefix or settings.text_prefix else model


def model_for(space: Space) -> Model:
    """The model that made these vectors. A file cannot have any other than the default loaded."""
    settings = ModelSettings() if space == DEFAULT_SPACE else ModelSettings.from_environment()
    if settings.model != space.model or (model := load_model(settings)).space != space:
        raise Unavailable(
            f"the vectors are from {space.model} (revision {space.revision}); "
            "set REVERIE_MODEL to that model"
        )
    return model


class OnnxModel:
    job_size = 4

    def __init__(self, name: str) -> None:
        files = locate(name)
        self._graph = Graph(name, files, _MAX_TOKENS)
        self._token_count = lru_cache(8192)(lambda word: len(self._ids(word, markers=False)))
        sample = self._graph.run(self._ids(PROBE))
        self._pooling, plain = pooling_of(name, files) if sample.ndim > 1 else ("mean", True)
        revision = files.revision if plain else f"{files.revision}+{self._pooling}"
        self.space = Space(name, revision, sample.shape[-1])
        if sample.shape[-1] < 2:
            raise Unavailable(f"the model {name} gives scores, not vectors: see REVERIE_RERANKER")

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        outputs = (self._graph.run(self._ids(text)) for text in texts)
        return np.array([self._pooled(output) for output in outputs], np.float32)

    def embed_query(self, text: str) -> QueryVector:
        ids, words = self._ids(text), text.split()
        output = self._graph.run(ids)
        query = QueryVector(self._pooled(output))
        if output.ndim == 2 and self._pooling == "mean" and len(words) < len(ids):
            sizes = np.array([self._token_count(word) for word in words])
            if sizes.all() and sizes.sum() + 2 == len(ids):  # with one marker at each end
                sums = np.add.reduceat(output[1:-1], np.cumsum(sizes) - sizes)
                query.words, query.parts = words, sums / np.sqrt(sizes, dtype=np.float32)[:, None]
        return query

    def _ids(self, text: str, *, markers: bool = True) -> list[int]:
        encode = self._graph.tokenizer.encode
        return encode(text, add_special_tokens=markers, encode_special_tokens=True).ids

    def _pooled(self, output: NDArray[np.float32]) -> NDArray[np.float32]:
        if output.ndim == 1:
            return output
        if self._pooling in ("mean", "max"):
            return output.mean(axis=0) if self._pooling == "mean" else output.max(axis=0)
        return output[0 if self._pooling == "cls" else -1]


class _Prefixed:
    """Texts that are embedded behind a prefix lie in a space of their own."""

    def __init__(self, model: Model, settings: ModelSettings) -> None:
        self._model, self._settings = model, settings

    @property
    def job_size(self) -> int:
        return self._model.job_size

    @property
    def space(self) -> Space:
        space, prefix = self._model.space, self._settings.text_prefix
        mark = f"+{key_of(prefix.encode()).hex()[:8]}" if prefix else ""
        return Space(space.model, space.revision + mark, space.dimensions)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._model.embed([self._settings.text_prefix + text for text in texts])

    def embed_query(self, text: str) -> QueryVector:
        prefix = self._settings.query_prefix
        query = self._model.embed_query(prefix + text)
        if query.parts is not None:  # the prefix is no part of what was asked
            own = slice(len(prefix.split()), None)
            query.words, query.parts = query.words[own], query.parts[own]
        return query
