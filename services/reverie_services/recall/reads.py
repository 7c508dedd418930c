"""The read verbs, on an HRM that has every write that was acknowledged before them."""

import asyncio
from functools import partial
from typing import Any

from reverie.client.tasks import abandon
from reverie.protocol import times
from reverie.protocol.reads import Recall
from reverie.protocol.views import ReadRequest
from reverie_engine.embedding.vectors import QueryVector
from reverie_engine.hrm.tables import Hrm
from reverie_engine.hrm.view import View
from reverie_engine.reading import dispatch
from reverie_engine.reading.constellation import Chart
from reverie_engine.reading.layout import Layout
from reverie_engine.reading.recall import PreparedRecall
from reverie_engine.reading.views import view_of
from reverie_engine.serving.server import Handler
from reverie_services.recall.live import Live
from reverie_services.recall.stepwise import index_keys


class Reads:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._charting = asyncio.Lock()

    @property
    def max_bytes(self) -> int:
        return self._live.bus.max_payload

    def handler(self, verb: str) -> Handler[Any]:
        """A chart has slow steps, which must not hold up other requests."""
        return self._chart if verb == "constellation" else partial(self._answer, verb)

    async def view(self, agent: str, request: ReadRequest) -> View:
        hrm = await self._live.fresh(agent, request.after_seq)
        await index_keys(hrm, request)
        return view_of(hrm, request, times.now())

    async def prepare(
        self, agent: str, view: ReadRequest, request: Recall
    ) -> tuple[PreparedRecall, QueryVector | str]:
        """A recall that is ready to finish, and the query's vector or why there is none."""
        embedding = self._live.embedder.query(request.query)  # while the scan begins
        try:
            hrm = await self._live.fresh(agent, view.after_seq)
            await self.make_searchable(hrm, view)
            prepared = PreparedRecall(view_of(hrm, view, times.now()), request)
            last_erasure = hrm.progress.last_erasure
            vector = await self._live.query_vector(embedding)
        finally:
            abandon(embedding)
        if hrm.progress.last_erasure != last_erasure:
            prepared = PreparedRecall(view_of(hrm, view, times.now()), request)
        return prepared, vector

    async def make_searchable(self, hrm: Hrm, view: ReadRequest) -> None:
        facts_only = not (view.include_synthetic or view.allow_future)
        await self._live.let_vectors_follow(hrm, facts_only=facts_only)
        await index_keys(hrm, view)

    async def _answer(self, verb: str, agent: str, request: ReadRequest) -> Any:
        return dispatch.READS[verb](await self.view(agent, request), request, self.max_bytes)

    async def _chart(self, agent: str, request: ReadRequest) -> Any:
        hrm = await self._live.fresh(agent, request.after_seq)
        await self._live.let_vectors_follow(hrm)
        async with self._charting:
            chart = hrm.cache(Chart)
            if chart.is_outgrown(hrm):
                vectors, count = chart.training(hrm)
                chart.adopt(await asyncio.to_thread(Layout, vectors), count)
        return await self._answer("constellation", agent, request)
