"""Running a model from an event loop, so that a backlog never keeps a query waiting."""

import asyncio
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from reverie.protocol.vectors import Vector
from reverie_engine.embedding import chunks, cross_encoder
from reverie_engine.embedding.endpoint import TextRefused
from reverie_engine.embedding.models import Model
from reverie_engine.embedding.vectors import QueryVector, quantise

_THREADS = min(8, os.cpu_count() or 1)
_HANDOVER_SECONDS = 0.00025


class Embedder:
    def __init__(self, model: Model) -> None:
        self.space = model.space
        self.embedded = 0  # texts, not counting queries
        self._model = model
        self._queries: set[asyncio.Future[QueryVector]] = set()  # under way
        self._foreground = ThreadPoolExecutor(max(2, _THREADS), "embed")
        self._background = ThreadPoolExecutor(_THREADS, "backlog", _lower_priority)
        self._judging = ThreadPoolExecutor(_THREADS, "rerank")  # so that no query waits behind one

    def close(self) -> None:
        for pool in (self._foreground, self._background, self._judging):
            pool.shutdown(wait=False, cancel_futures=True)

    def query(self, text: str) -> asyncio.Future[QueryVector]:
        """The text's vector. The work starts at once, before the result is awaited."""
        loop = asyncio.get_running_loop()
        embedding = loop.run_in_executor(self._foreground, self._model.embed_query, text)
        self._queries.add(embedding)
        embedding.add_done_callback(self._queries.discard)
        # The model is the longest step, and its thread needs the GIL to reach it. Under load,
        # this thread has better things to do than wait.
        if len(self._queries) == 1:
            time.sleep(_HANDOVER_SECONDS)
        return embedding

    async def judged(self, name: str, query: str, texts: Sequence[str]) -> list[float]:
        """That cross-encoder's score for each text, with the work shared between the threads."""
        shares = (texts[start::_THREADS] for start in range(_THREADS))
        jobs = (self._judging.submit(cross_encoder.scores, name, query, own) for own in shares)
        found = await asyncio.gather(*map(asyncio.wrap_future, jobs))
        return [found[index % _THREADS][index // _THREADS] for index in range(len(texts))]

    async def texts(
        self, texts: Sequence[str], refused: Callable[[str, str], None], *, urgent: bool = False
    ) -> list[list[Vector]]:
        """The vectors of each text's passages.

        A passage that the model refuses has none, and `refused` is told its text and the reason.
        A caller has only a few jobs queued at a time, so concurrent callers take turns.
        """
        passages = [chunks.split(text, self.space.dimensions) for text in texts]
        flat = [passage for own in passages for passage in own]
        size = self._model.job_size
        pool = self._foreground if urgent and len(flat) <= size else self._background
        starts = iter(range(0, len(flat), size))
        done: dict[int, list[Vector | TextRefused]] = {}

        async def work() -> None:
            for start in starts:
                job = pool.submit(self._run, flat[start : start + size])
                done[start] = await asyncio.wrap_future(job)

        await asyncio.gather(*(work() for _ in range(min(_THREADS + 1, len(flat)))))
        self.embedded += len(texts)
        results = (result for start in sorted(done) for result in done[start])
        vectors: list[list[Vector]] = [[] for _ in texts]
        for text, own, found in zip(texts, passages, vectors, strict=True):
            for result in islice(results, len(own)):
                if isinstance(result, Vector):
                    found.append(result)
                else:
                    refused(text, str(result))
        return vectors

    def _run(self, texts: Sequence[str]) -> list[Vector | TextRefused]:
        nothing = Vector(bytes(self.space.dimensions), 0.0)  # for a text that the model maps to 0
        try:
            return [quantise(row) or nothing for row in self._model.embed(texts)]
        except TextRefused as refusal:
            if len(texts) == 1:
                return [refusal]
            return [result for text in texts for result in self._run([text])]


def _lower_priority() -> None:
    if sys.platform == "linux":  # elsewhere, niceness belongs to the whole process
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)
