"""The read verbs."""

import asyncio

from reverie import times
from reverie.api import observing, replies, requests
from reverie.embedding.vectors import QueryVector
from reverie.hrm import reads
from reverie.hrm.diff import diff
from reverie.hrm.medium import Hrm
from reverie.hrm.view import View
from reverie.observing import constellation
from reverie.observing.layout import Layout
from reverie.ranking.search import Search
from reverie_services.recall.live import Live
from reverie_services.recall.turns import index_keys


class Reads:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._charting = asyncio.Lock()

    @property
    def max_bytes(self) -> int:
        return self._live.bus.max_payload

    async def view(self, agent: str, request: requests.View) -> View:
        return View(await self._ready(agent, request), request, times.now())

    async def _ready(self, agent: str, request: requests.View) -> Hrm:
        hrm = await self._live.fresh(agent, request.after_seq)
        await index_keys(hrm, request)
        return hrm

    async def recall(self, agent: str, request: requests.Recall) -> replies.Recalled:
        search, vector = await self.search(agent, request, request)
        return search.finish(vector, self.max_bytes)

    async def search(
        self, agent: str, view: requests.View, request: requests.Recall
    ) -> tuple[Search, QueryVector | None]:
        """A search that is ready to finish. The query is embedded while the scan begins."""
        embedding = self._live.embedder.query(request.query)
        try:
            hrm = await self._live.fresh(agent, view.after_seq)
            facts_only = not (view.include_synthetic or view.allow_future)
            await self._live.let_vectors_follow(hrm, facts_only=facts_only)
            await index_keys(hrm, view)
            search = Search(View(hrm, view, times.now()), request)
            erased = hrm.progress.last_erasure
            vector = await self._live.query_vector(embedding)
        finally:
            if not embedding.cancel() and not embedding.cancelled():
                embedding.exception()  # a failure that the request did not get to is no news
        if hrm.progress.last_erasure != erased:
            search = Search(View(hrm, view, times.now()), request)
        if isinstance(vector, str):  # keywords still answer
            search.lacks_vector(vector)
            return search, None
        return search, vector

    async def get(self, agent: str, request: requests.Get) -> replies.Found:
        return reads.get(await self.view(agent, request), request.memory_id)

    async def history(self, agent: str, request: requests.History) -> replies.Versions:
        return reads.history(await self.view(agent, request), request, self.max_bytes)

    async def list(self, agent: str, request: requests.List) -> replies.Listed:
        return reads.list_memories(await self.view(agent, request), request, self.max_bytes)

    async def stats(self, agent: str, request: requests.View) -> replies.Stats:
        return reads.stats(await self.view(agent, request))

    async def diff(self, agent: str, request: requests.Diff) -> replies.Changes:
        return diff(await self._ready(agent, request), request, times.now(), self.max_bytes)

    async def constellation(self, agent: str, request: observing.Constellation) -> observing.Sky:
        hrm = await self._live.fresh(agent, request.after_seq)
        await self._live.let_vectors_follow(hrm)
        async with self._charting:
            if training := constellation.training_set(hrm):
                layout = await asyncio.to_thread(Layout, training[0])
                hrm.caches["chart"] = constellation.Chart(layout, training[1])
        await index_keys(hrm, request)
        return constellation.sky(View(hrm, request, times.now()), request, self.max_bytes)
