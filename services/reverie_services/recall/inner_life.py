"""The verbs behind wandering, dreaming and imagining, which need the HRM that only recall holds."""

import asyncio
from itertools import combinations

import numpy as np

from reverie import events
from reverie.abstraction.categories import UNKNOWN, Abstraction
from reverie.abstraction.index import index_of
from reverie.api import paging, requests, simulation
from reverie.embedding.space import Vector
from reverie.embedding.vectors import quantise
from reverie.errors import Unavailable
from reverie.hrm import erasure, reads
from reverie.hrm.view import View
from reverie.ids import code_of, pair_key
from reverie.ranking import shortlist
from reverie.simulation import journal
from reverie_services.recall.live import Live
from reverie_services.recall.reads import Reads
from reverie_services.recall.writer import Writer

_EPISODE_CHARACTERS = 2000
_INDEXED_ROWS_A_TURN = 1000


class InnerLife:
    def __init__(self, live: Live, reads: Reads, writer: Writer) -> None:
        self._live, self._reads, self._writer = live, reads, writer

    async def _note(self, agent: str, event: events.Noted) -> int:
        return (await self._writer.write_one(agent, event)).seq

    async def shortlist(self, agent: str, request: simulation.Shortlist) -> simulation.Gathered:
        soul = await self._soul(await self._reads.view(agent, request))
        if request.prompt:
            recall = requests.Recall(request.prompt, k=shortlist.NEIGHBOURS)
            prompted = await self._reads.search(agent, request, recall)
            if prompted[1] is None:  # what is made of these rows is kept, and cannot say so
                raise Unavailable(prompted[0].degraded[-1])
            view = prompted[0].view
        else:
            await self._live.let_vectors_follow(await self._live.residence.hrm(agent))
            prompted, view = None, await self._reads.view(agent, request)
        return shortlist.gather(view, request, prompted, soul, self._reads.max_bytes)

    async def _soul(self, view: View) -> Vector | None:
        identity = view.hrm.journal.latest(events.Identity, view.entries)
        if identity is None or identity.content.isspace():  # which only a raw event can be
            return None
        if view.hrm.caches.get("soul", (None,))[0] != identity.content:
            embedded = await self._live.embedder.query(identity.content)
            view.hrm.caches["soul"] = identity.content, quantise(embedded.pooled)
        soul: Vector | None = view.hrm.caches["soul"][1]
        return soul

    async def lookup(self, agent: str, request: simulation.Lookup) -> simulation.LookedUp:
        view = await self._reads.view(agent, request)
        table = view.hrm.rows
        rows = [row for row in map(view.row_of, request.memory_ids) if row is not None]
        admitted = [row for row in rows if view.admitted[row]]
        known = [
            name
            for name in request.memory_ids
            if table.last_of(name) >= 0 or erasure.was_erased(view.hrm, name)
        ]
        page = paging.fitting(reads.memories_at(table, admitted), self._reads.max_bytes // 2)
        return simulation.LookedUp(page, known, view.viewpoint, len(page) < len(admitted))

    async def dreams(self, agent: str, request: simulation.Dreams) -> simulation.DreamJournal:
        return journal.dreams(
            await self._reads.view(agent, request), request, self._reads.max_bytes
        )

    async def identity(self, agent: str, request: simulation.Identity) -> simulation.Self:
        if request.content:
            event = events.Identity(request.content, event_id=request.event_id)
            return simulation.Self(request.content, await self._note(agent, event))
        view = await self._reads.view(agent, requests.View())
        stated = view.hrm.journal.latest(events.Identity, view.entries)
        return simulation.Self(stated.content if stated else None, view.seq)

    async def trust(self, agent: str, request: simulation.Trust) -> simulation.Noted:
        event = events.Trust(request.source, request.trust, event_id=request.event_id)
        return simulation.Noted(await self._note(agent, event))

    async def categorize(self, agent: str, request: simulation.Categorize) -> simulation.Category:
        return Abstraction(await self._indexed_view(agent, request)).categorize(request.entity)

    async def _indexed_view(self, agent: str, request: requests.View) -> View:
        """A large store takes seconds to index, so other requests get turns meanwhile."""
        hrm = await self._live.fresh(agent, request.after_seq)
        while not index_of(hrm).catch_up(_INDEXED_ROWS_A_TURN):
            await asyncio.sleep(0)
        return await self._reads.view(agent, request)

    async def episodes(self, agent: str, request: simulation.Episodes) -> simulation.Recent:
        view = await self._indexed_view(agent, requests.View())
        table, abstraction = view.hrm.rows, Abstraction(view)
        rows = reads.newest(table, np.flatnonzero(abstraction.episodes), request.pool)[
            ::-1
        ].tolist()
        entities = [abstraction.reading(row).entity for row in rows]
        categories = {name: abstraction.categorize(name).category for name in set(entities) if name}
        episodes = [
            simulation.Episode(
                table.record(row).memory_id,
                table.content(row)[:_EPISODE_CHARACTERS],
                entity,
                categories.get(entity or "", UNKNOWN),
            )
            for row, entity in zip(rows, entities, strict=True)
        ]
        entries = view.hrm.journal
        imagined = np.sort(entries.key.view()[entries.of_kind(events.Imagined, view.entries)])
        counts = {}
        for first, second in combinations(episodes, 2):
            code = code_of(pair := pair_key(first.content, second.content))
            if count := np.searchsorted(imagined, code, "right") - np.searchsorted(imagined, code):
                counts[pair] = int(count)
        return simulation.Recent(episodes, counts, view.viewpoint)

    async def pairing(self, agent: str, request: simulation.Pairing) -> simulation.Counted:
        """The count is taken at the event's own place in the log, so concurrent calls differ."""
        event = events.Imagined(
            request.pair,
            request.derived_from,
            basis_seq=request.basis_seq,
            event_id=request.event_id,
        )
        seq = await self._note(agent, event)
        entries = (await self._live.residence.hrm(agent)).journal
        same = entries.of_kind(events.Imagined, entries.seq.view() <= seq, request.pair)
        return simulation.Counted(max(1, int(np.count_nonzero(same))), seq)
