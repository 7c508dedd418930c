"""A model behind an OpenAI-compatible `POST <url>/embeddings`.

Endpoints do not agree on how they say that a batch is too large or a text unfit: any status may
mean either, or that the endpoint itself is at fault. So after a failure a harmless text is tried.
If that fails too, the endpoint is away. If not, batches shrink until they pass or one text is left.
"""

import json
import re
import time
import urllib.request
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import urlsplit

import msgspec
import numpy as np
from numpy.typing import NDArray

from reverie.protocol.errors import InvalidInput, Unavailable
from reverie.protocol.vectors import PROBE, Space
from reverie_engine.embedding.vectors import QueryVector

REVISION = "endpoint"

_NAME = "the embedding endpoint (REVERIE_MODEL_URL)"
_LARGEST_BATCH = 32
_SUCCESSES_TO_GROW = 100
_TIMEOUT_SECONDS = 30
_PATIENCE_SECONDS = 5.0  # a longer wait is the caller's, since a thread cannot be cancelled
_LONGEST_PAUSE_SECONDS = 3600.0
_BODY_CHARACTERS = 300
_QUOTE_CHARACTERS = 12


class TextRefused(Unavailable):
    """The model works, but not for one of these texts."""


class _Throttled(Unavailable):
    pass


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]


class EndpointModel:
    job_size = _LARGEST_BATCH

    def __init__(self, name: str, url: str, api_key: str | None) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https"):
            raise InvalidInput("REVERIE_MODEL_URL must start with http:// or https://")
        path = parts.path.rstrip("/").removesuffix("/embeddings") + "/embeddings"
        self._url = parts._replace(path=path).geturl()
        self._name, self._api_key = name, api_key
        self._secrets = [secret for secret in (api_key, parts.query, parts.password) if secret]
        self._batch, self._successes = _LARGEST_BATCH, 0
        self._resume_at, self._throttled_by = 0.0, ""
        self.dimensions: int | None = None

    @property
    def space(self) -> Space:
        """Asks the endpoint, unless `dimensions` is known."""
        self.dimensions = self.dimensions or int(self._patiently([PROBE]).shape[1])
        return Space(self._name, REVISION, self.dimensions)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        vectors = np.empty((len(texts), self.space.dimensions), np.float32)
        done = 0
        while done < len(texts):
            batch = texts[done : done + self._batch]
            try:
                found = self._patiently(batch)
            except _Throttled:
                raise
            except Unavailable:
                self._patiently([PROBE])
                if len(batch) > 1:
                    self._batch, self._successes = len(batch) // 2, 0
                    continue
                found = self._once_more(batch)
            vectors[done : done + len(batch)] = found
            done += len(batch)
            self._successes += 1
            if self._successes % _SUCCESSES_TO_GROW == 0:
                self._batch = min(2 * self._batch, _LARGEST_BATCH)
        return vectors

    def embed_query(self, text: str) -> QueryVector:
        return QueryVector(self._post([text])[0])

    def _once_more(self, text: Sequence[str]) -> NDArray[np.float32]:
        """A text is to blame if it fails twice, and the endpoint works after each time."""
        try:
            return self._patiently(text)
        except _Throttled:
            raise
        except Unavailable as error:
            self._patiently([PROBE])
            self._batch = _LARGEST_BATCH
            raise TextRefused(str(error)) from None

    def _patiently(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Waits out a short `Retry-After`."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                return self._post(texts)
            except _Throttled:
                if self._resume_at > deadline:
                    raise
                time.sleep(max(0, self._resume_at - time.monotonic()))

    def _post(self, texts: Sequence[str]) -> NDArray[np.float32]:
        if time.monotonic() < self._resume_at:
            raise _Throttled(self._throttled_by)
        body = msgspec.json.encode({"model": self._name, "input": texts})
        try:
            request = urllib.request.Request(self._url, body, {"Content-Type": "application/json"})
            if self._api_key:
                request.add_unredirected_header("Authorization", f"Bearer {self._api_key}")
            with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                rows = msgspec.json.decode(response.read(), type=_Embeddings).data
            rows.sort(key=lambda row: row.index)
            vectors = np.array([row.embedding for row in rows], np.float32, ndmin=2)
        except HTTPError as error:
            raise self._failure(error, texts) from None
        except (OSError, HTTPException, ValueError, msgspec.DecodeError) as error:
            raise Unavailable(f"{_NAME} failed: {_without(str(error), self._secrets)}") from None
        if vectors.shape != (len(texts), self.dimensions or max(vectors.shape[1], 1)):
            raise Unavailable(f"{_NAME} returned vectors of the wrong number or size")
        return vectors

    def _failure(self, error: HTTPError, texts: Sequence[str]) -> Unavailable:
        said = _without(_message_of(error), [*texts, *self._secrets])
        reason = f"{_NAME} answered {error.code}: {said}"
        retry_after = error.headers.get("Retry-After")
        if error.code != HTTPStatus.TOO_MANY_REQUESTS and retry_after is None:
            return Unavailable(reason)
        self._resume_at, self._throttled_by = time.monotonic() + _pause(retry_after), reason
        return _Throttled(reason)


def _pause(retry_after: str | None) -> float:
    """The seconds that a `Retry-After` asks for, as a number or as a date; else one."""
    seconds = 1.0
    with suppress(ValueError):
        seconds = parsedate_to_datetime(retry_after or "").timestamp() - time.time()
    with suppress(ValueError):
        seconds = float(retry_after or "")
    return min(max(0.1, seconds), _LONGEST_PAUSE_SECONDS)


def _message_of(error: HTTPError) -> str:
    """The start of the body, on one line; or the status's name, if there is none."""
    text = ""
    with error, suppress(OSError, HTTPException):
        text = error.read(1 << 16).decode(errors="replace")
    with suppress(ValueError, RecursionError):  # so that a quoted text is spelled as it was sent
        text = json.dumps(json.loads(text), ensure_ascii=False)
    return " ".join(text.split())[:_BODY_CHARACTERS] or str(error.reason)


def _without(message: str, private: Sequence[str]) -> str:
    """The message, less whatever it quotes of these texts. It goes to logs and to other agents."""
    quoted = [False] * len(message)
    for text in private:
        spelled = " ".join(json.dumps(text, ensure_ascii=False).split())[1:-1]
        size = min(_QUOTE_CHARACTERS, len(spelled))
        for start in range(len(message) - size + 1):
            piece = message[start : start + size]
            if piece in spelled or piece in text:
                quoted[start : start + size] = [True] * size
    kept = "".join("\0" if hide else letter for letter, hide in zip(message, quoted, strict=True))
    return re.sub("\0+", "…", kept)
