"""The verbs behind wandering, dreaming and imagining, which need the HRM that only recall holds."""

import asyncio
from itertools import combinations, islice

import numpy as np
from msgspec import structs

from reverie.protocol import events, paging, simulation
from reverie.protocol.errors import Unavailable
from reverie.protocol.ids import code_of, pair_key
from reverie.protocol.reads import Recall
from reverie.protocol.searching import Profile, ProfileReply
from reverie.protocol.simulation import UNKNOWN
from reverie.protocol.vectors import Vector
from reverie.protocol.views import ReadRequest
from reverie_engine.embedding.vectors import quantise
from reverie_engine.hrm import erasure
from reverie_engine.hrm.tables import Cache
from reverie_engine.hrm.view import View
from reverie_engine.ranking.kinds import says_something
from reverie_engine.reading import memories
from reverie_engine.reading.views import memories_in, viewpoint
from reverie_services.recall import shortlist
from reverie_services.recall.calibration import Calibration
from reverie_services.recall.categories.categories import Categories
from reverie_services.recall.categories.entity_index import EntityIndex
from reverie_services.recall.live import Live
from reverie_services.recall.profile import profile
from reverie_services.recall.reads import Reads
from reverie_services.recall.writer import Writer

_EPISODE_CHARACTERS = 2000
_INDEXED_ROWS_A_TURN = 4000
_LOOKED_AT = 500  # of the latest rows, for episodes that say something


class _Soul(Cache):
    identity = ""
    vector: Vector | None = None


class SimulationHandlers:
    def __init__(self, live: Live, reads: Reads, writer: Writer, calibration: Calibration) -> None:
        self._live, self._reads, self._writer = live, reads, writer
        self._calibration = calibration

    async def shortlist(
        self, agent: str, request: simulation.Shortlist
    ) -> simulation.ShortlistReply:
        unrelated = await self._calibration.learn()
        soul = await self._soul(await self._reads.view(agent, request))
        if request.prompt:
            recall = Recall(request.prompt, k=shortlist.NEIGHBOURS)
            prepared, vector = await self._reads.prepare(agent, request, recall)
            if isinstance(vector, str):  # what is made of these rows is kept, and cannot say so
                raise Unavailable(f"the prompt cannot be embedded: {vector}")
            prompted, view = (prepared.search, vector), prepared.search.view
        else:
            await self._live.let_vectors_follow(await self._live.hrm(agent))
            prompted, view = None, await self._reads.view(agent, request)
        return shortlist.gather(view, request, prompted, soul, unrelated, self._reads.max_bytes)

    async def _soul(self, view: View) -> Vector | None:
        identity = _identity_in(view)
        if identity is None:
            return None
        soul = view.hrm.cache(_Soul)
        if soul.identity != identity:
            embedded = await self._live.embedder.query(identity)
            soul.identity, soul.vector = identity, quantise(embedded.pooled)
        return soul.vector

    async def profile(self, agent: str, request: Profile) -> ProfileReply:
        unrelated = await self._calibration.learn()
        await self._live.let_vectors_follow(await self._live.fresh(agent))
        view = await self._reads.view(agent, request)
        return profile(view, request.limit, _identity_in(view), unrelated, self._reads.max_bytes)

    async def lookup(self, agent: str, request: simulation.Lookup) -> simulation.LookupReply:
        view = await self._reads.view(agent, request)
        table = view.hrm.rows
        rows = [row for row in map(view.row_of, request.memory_ids) if row is not None]
        admitted = view.with_successors([row for row in rows if view.admitted[row]], view.admitted)
        known = [
            name
            for name in request.memory_ids
            if table.last_of(name) >= 0 or erasure.was_erased(view.hrm, name)
        ]
        page = paging.fitting(memories_in(view, admitted), self._reads.max_bytes // 2)
        return simulation.LookupReply(page, known, viewpoint(view), len(page) < len(admitted))

    async def identity(self, agent: str, request: simulation.Identity) -> simulation.IdentityReply:
        if request.content:
            event = events.IdentityEvent(request.content, event_id=request.event_id)
            return simulation.IdentityReply(request.content, await self._writer.note(agent, event))
        view = await self._reads.view(agent, ReadRequest())
        return simulation.IdentityReply(_identity_in(view), view.seq)

    async def trust(self, agent: str, request: simulation.Trust) -> simulation.TrustReply:
        event = events.TrustEvent(request.source, request.trust, event_id=request.event_id)
        return simulation.TrustReply(await self._writer.note(agent, event))

    async def categorize(self, agent: str, request: simulation.Categorize) -> simulation.Category:
        return Categories(await self._indexed_view(agent, request)).categorize(request.entity)

    async def _indexed_view(self, agent: str, request: ReadRequest) -> View:
        """A large store takes seconds to index, so other requests get turns meanwhile."""
        hrm = await self._live.fresh(agent, request.after_seq)
        while not hrm.cache(EntityIndex).catch_up(hrm.rows, _INDEXED_ROWS_A_TURN):
            await asyncio.sleep(0)
        return await self._reads.view(agent, request)

    async def episodes(self, agent: str, request: simulation.Episodes) -> simulation.EpisodesReply:
        await self._live.let_vectors_follow(await self._live.fresh(agent))
        view = await self._indexed_view(agent, ReadRequest(allow_future=False))
        table, known = view.hrm.rows, Categories(view)
        latest = memories.newest(
            table, np.flatnonzero(known.episodes & ~view.extracted), _LOOKED_AT
        )
        telling = (row for row in latest.tolist() if says_something(view.hrm, row))
        rows = list(islice(telling, request.pool))[::-1]
        entities = [known.entity_of(row) for row in rows]
        categories = {name: known.categorize(name).category for name in set(entities) if name}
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
        imagined = np.sort(entries.key.view()[entries.of_kind(events.ImaginedEvent, view.entries)])
        counts = {}
        for first, second in combinations(episodes, 2):
            pair = pair_key(first.content, second.content)
            start, end = np.searchsorted(imagined, [code_of(pair), code_of(pair) + 1])
            if end > start:
                counts[pair] = int(end - start)
        return simulation.EpisodesReply(episodes, counts, viewpoint(view))

    async def pairing(self, agent: str, request: simulation.Pairing) -> simulation.PairingReply:
        """The count is taken at the event's own place in the log, so concurrent calls differ."""
        seq = await self._writer.note(agent, events.ImaginedEvent(**structs.asdict(request)))
        entries = (await self._live.hrm(agent)).journal
        same = entries.of_kind(events.ImaginedEvent, entries.seq.view() <= seq, request.pair)
        return simulation.PairingReply(max(1, int(np.count_nonzero(same))), seq)


def _identity_in(view: View) -> str | None:
    stated = view.hrm.journal.latest(events.IdentityEvent, view.entries)
    return None if stated is None or stated.content.isspace() else stated.content  # if rolled back
