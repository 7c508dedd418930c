"""A model behind an OpenAI-compatible `POST <url>/embeddings`."""

import urllib.request
from collections.abc import Sequence
from http.client import HTTPException

import msgspec
import numpy as np
from numpy.typing import NDArray

from reverie.embedding.space import PROBE, Space
from reverie.embedding.vectors import QueryVector
from reverie.errors import Unavailable


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]


class EndpointModel:
    job_size = 32

    def __init__(self, name: str, url: str, api_key: str | None) -> None:
        self._name, self._api_key = name, api_key
        self._url = url.rstrip("/").removesuffix("/embeddings") + "/embeddings"
        self._dimensions: int | None = None
        self._dimensions = int(self.embed([PROBE]).shape[1])
        self.space = Space(name, "endpoint", self._dimensions)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        body = msgspec.json.encode({"model": self._name, "input": texts})
        try:
            request = urllib.request.Request(self._url, body, {"Content-Type": "application/json"})
            if self._api_key:
                request.add_unredirected_header("Authorization", f"Bearer {self._api_key}")
            with urllib.request.urlopen(request, timeout=30) as response:
                rows = msgspec.json.decode(response.read(), type=_Embeddings).data
            rows.sort(key=lambda row: row.index)
            vectors = np.array([row.embedding for row in rows], np.float32)
        except (OSError, HTTPException, ValueError, msgspec.DecodeError) as error:
            raise Unavailable(
                f"the embedding endpoint (REVERIE_MODEL_URL) failed: {error}"
            ) from None
        if len(vectors) != len(texts) or self._dimensions not in (None, vectors.shape[1]):
            raise Unavailable("the embedding endpoint returned vectors of the wrong number or size")
        return vectors

    def embed_query(self, text: str) -> QueryVector:
        return QueryVector(self.embed([text])[0])
