"""Embedding models. Their calls block, and several threads may make them at once."""

import os
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from reverie.protocol.errors import Unavailable
from reverie.protocol.vectors import DEFAULT_SPACE, PROBE, Space
from reverie_engine.embedding.endpoint import EndpointModel
from reverie_engine.embedding.sources import ModelSettings, locate
from reverie_engine.embedding.vectors import QueryVector

_MAX_TOKENS = 512

# onnxruntime reads this as it starts. By the time that a call could say so, it has already made a
# device id, a database of events and an uploader.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class Model(Protocol):
    job_size: int  # passages worth one call; others wait behind a job, so it is kept short

    @property
    def space(self) -> Space: ...

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One row for each text."""

    def embed_query(self, text: str) -> QueryVector: ...


@cache
def load_model(settings: ModelSettings) -> Model:
    if settings.url:
        return EndpointModel(settings.model, settings.url, settings.api_key)
    return OnnxModel(settings.model)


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
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        files = locate(name)
        onnxruntime.disable_telemetry_events()  # Windows' own tracing ignores the variable
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(
                str(files.weights), options, providers=["CPUExecutionProvider"]
            )
            tokenizer = Tokenizer.from_file(files.tokenizer)
        except Exception as error:  # both raise plain exceptions
            raise Unavailable(f"cannot load the embedding model {name}: {error}") from None
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        self._token_count = lru_cache(8192)(lambda word: len(self._ids(word, markers=False)))
        self._inputs = [argument.name for argument in self._session.get_inputs()]
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = ["sentence_embedding" if "sentence_embedding" in outputs else outputs[0]]
        pooling = msgspec.json.decode(files.pooling.read_bytes()) if files.pooling else {}
        self._first_token_only = bool(pooling.get("pooling_mode_cls_token"))
        self.space = Space(name, files.revision, self.embed([PROBE]).shape[1])

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        # One text a run: a quantised model's output depends on what else is in its batch.
        return np.array([self._pooled(self._run(self._ids(text))) for text in texts], np.float32)

    def embed_query(self, text: str) -> QueryVector:
        ids, words = self._ids(text), text.split()
        output = self._run(ids)
        query = QueryVector(self._pooled(output))
        if output.ndim == 2 and not self._first_token_only and len(words) < len(ids):
            sizes = np.array([self._token_count(word) for word in words])
            if sizes.all() and sizes.sum() + 2 == len(ids):  # with one marker at each end
                sums = np.add.reduceat(output[1:-1], np.cumsum(sizes) - sizes)
                query.words, query.parts = words, sums / np.sqrt(sizes, dtype=np.float32)[:, None]
        return query

    def _ids(self, text: str, *, markers: bool = True) -> list[int]:
        encode = self._tokenizer.encode
        return encode(text, add_special_tokens=markers, encode_special_tokens=True).ids

    def _run(self, token_ids: list[int]) -> NDArray[np.float32]:
        """A vector for each token, or one for all if the model pools them itself."""
        ids = np.array([token_ids], np.int64)
        feed = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        return self._session.run(self._output, {name: feed[name] for name in self._inputs})[0][0]

    def _pooled(self, output: NDArray[np.float32]) -> NDArray[np.float32]:
        if output.ndim == 1:
            return output
        return output[0] if self._first_token_only else output.mean(axis=0)
