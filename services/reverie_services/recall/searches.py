"""`recall` and `relevant`: in one agent, or with `also` in several as if they were one.

Scores depend on how rare each word is, on the centre of all vectors, and on the best keyword score.
So several agents are searched in three steps, each of which pools one answer from all of them. An
agent of another shard takes the same steps there, by `search_step`.
"""

import asyncio
import secrets
from collections.abc import Awaitable

import numpy as np
from msgspec import structs

from reverie.client.client import Client
from reverie.client.tasks import abandon
from reverie.protocol import events, paging, times
from reverie.protocol.census import Census
from reverie.protocol.errors import Forbidden, InvalidInput
from reverie.protocol.ids import checked_agent
from reverie.protocol.reads import Recall, Recalled
from reverie.protocol.searching import Searched, SearchStep, SearchStepReply
from reverie.protocol.verbs import Verbs
from reverie_engine.embedding.vectors import QueryVector
from reverie_engine.hrm.tables import Hrm
from reverie_engine.log import streams
from reverie_engine.ranking import preferences
from reverie_engine.ranking.scan import Scan, pooled
from reverie_engine.reading.recall import CUT_SHORT, PreparedRecall
from reverie_engine.reading.views import view_of
from reverie_services.recall.calibration import Calibration
from reverie_services.recall.live import Live
from reverie_services.recall.reads import Reads
from reverie_services.recall.relevance import Finisher

_MOST_UNDER_WAY = 16
_TURNS_TO_SEND = 5  # of the event loop, after which the other shards work while this one does


class _Here:
    """One agent's part in a search, in this process."""

    def __init__(self, hrm: Hrm, request: Recall) -> None:
        self.request = request
        self.scan = Scan(view_of(hrm, request, times.now()), request.query, alone=False)
        self._last_erasure, self._scored = hrm.progress.last_erasure, False

    def score(self, census: Census) -> None:
        if not self._scored:
            self.scan.score(census)
            self._scored = True

    def prepared(self, census: Census) -> PreparedRecall:
        scan, hrm = self.scan, self.scan.view.hrm
        if hrm.progress.last_erasure != self._last_erasure:  # which no view outlasts
            scan = _Here(hrm, self.request).scan
            scan.score(census)
        scan.best_bm25 = max(scan.best_bm25, census.best_bm25)
        return PreparedRecall(scan.view, self.request, scan)


class Searches:
    def __init__(self, live: Live, reads: Reads, calibration: Calibration) -> None:
        self._live, self._reads, self._finisher = live, reads, Finisher(live, calibration)
        self._under_way: dict[tuple[str, str], _Here] = {}  # between another shard's steps

    async def recall(self, agent: str, request: Recall) -> Recalled:
        return (await self._search(agent, request, for_pack=False)).found

    async def relevant(self, agent: str, request: Recall) -> Searched:
        return await self._search(agent, request, for_pack=True)

    async def search_step(self, agent: str, step: SearchStep) -> SearchStepReply:
        await self._finisher.get_ready(for_pack=step.for_pack)
        part = self._under_way.pop((agent, step.search_id), None)
        if part is None:  # the first step, or another replica took that
            await self._live.follower.reach(step.through)
            part = await self._part(agent, step.reader, step.recall)
        if not step.finishes:
            self._under_way[agent, step.search_id] = part
            for abandoned in list(self._under_way)[:-_MOST_UNDER_WAY]:
                del self._under_way[abandoned]
        if step.census is None:
            return SearchStepReply(part.scan.census)
        part.score(step.census)
        reply = SearchStepReply(structs.replace(step.census, best_bm25=part.scan.best_bm25))
        if step.finishes:
            vector = None
            if step.directions:
                plain, leaning = np.frombuffer(step.directions, np.float32).reshape(2, -1)
                vector = QueryVector(plain, leaning=leaning)
            prepared = part.prepared(step.census)
            reply.searched = await self._finisher.finish(prepared, vector, for_pack=step.for_pack)
        return reply

    async def _search(self, agent: str, request: Recall, *, for_pack: bool) -> Searched:
        await self._finisher.get_ready(for_pack=for_pack)
        if request.also:
            embedding = self._live.embedder.query(request.query)
            try:
                return await self._together(agent, request, embedding, for_pack)
            finally:
                abandon(embedding)
        prepared, vector = await self._reads.prepare(agent, request, request)
        return await self._finisher.finish(prepared, _usable(vector, prepared), for_pack=for_pack)

    async def _together(
        self, agent: str, request: Recall, embedding: Awaitable[QueryVector], for_pack: bool
    ) -> Searched:
        names = list(dict.fromkeys([agent, *map(checked_agent, request.also)]))
        last_seq = await self._live.follower.fresh()
        request = await self._pinned(request, last_seq)
        step = SearchStep(agent, request, secrets.token_hex(8), last_seq, for_pack=for_pack)
        away = [name for name in names if not self._live.shard.holds(name)]

        async def ask_away() -> list[SearchStepReply]:
            clients = (Client(self._live.bus, name) for name in away)
            return await asyncio.gather(*(one.call(Verbs.search_step, step) for one in clients))

        here = {name: await self._part(name, agent, request) for name in names if name not in away}
        scans = [part.scan for part in here.values()]
        census = pooled([scan.census for scan in scans] + [one.census for one in await ask_away()])
        step.census = census
        for part in here.values():
            part.score(census)
        best = [reply.census.best_bm25 for reply in await ask_away()]
        census.best_bm25 = max(best + [scan.best_bm25 for scan in scans])
        embedded = await self._live.query_vector(embedding)

        step.finishes = True
        if away and not isinstance(embedded, str):
            step.directions = np.stack(scans[0].directions(embedded)).tobytes()
        asking, parts = asyncio.create_task(ask_away()), {}
        try:
            for _ in range(_TURNS_TO_SEND if away else 0):
                await asyncio.sleep(0)
            for name, part in here.items():
                prepared = part.prepared(census)
                vector = _usable(embedded, prepared)
                parts[name] = await self._finisher.finish(prepared, vector, for_pack=for_pack)
            for name, reply in zip(away, await asking, strict=True):
                assert reply.searched is not None
                parts[name] = reply.searched
        finally:
            abandon(asking)
        return _merged({name: parts[name] for name in names}, request.k, self._reads.max_bytes)

    async def _pinned(self, request: Recall, last_seq: int) -> Recall:
        """The request with one log position and one clock, for all the agents."""
        cut = last_seq if request.as_of_seq is None else min(last_seq, request.as_of_seq)
        clock = events.moment_of(request.at, "at")
        if clock is not None:
            return structs.replace(request, as_of_seq=cut, also=[])
        bounds = {"as_of": request.as_of, "known_at": request.known_at}
        cuts = [events.moment_of(bound, name, upper=True) for name, bound in bounds.items()]
        if cut < last_seq:
            bus = self._live.bus
            then = await streams.get_message(bus, streams.MEMORY, seq=cut or 1, next_by_subj=">")
            cuts.append(then.stored_ns // 1000 if then else None)
        clock = min((cut for cut in cuts if cut is not None), default=times.now())
        # As a number it has no offset, which would be taken for the caller's time zone.
        return structs.replace(request, as_of_seq=cut, at=clock / times.SECOND, also=[])

    async def _part(self, agent: str, reader: str, request: Recall) -> _Here:
        hrm = await self._live.settled(agent)
        if agent != reader:
            shared = hrm.journal.setting(events.ShareEvent)
            if not shared or not {reader, events.EVERYONE}.intersection(shared.readers):
                raise Forbidden(f"{agent} has not shared its memories with {reader}: see `share`")
        if request.after_seq:
            await self._live.fresh(agent, request.after_seq)
        await self._reads.make_searchable(hrm, request)
        try:
            return _Here(hrm, request)
        except InvalidInput as error:  # such as a past that this one has pruned
            raise InvalidInput(f"in {agent}, {error}") from None


def _usable(vector: QueryVector | str, prepared: PreparedRecall) -> QueryVector | None:
    """With no vector, keywords still answer."""
    if isinstance(vector, str):
        prepared.lacks_vector(vector)
        return None
    return vector


def _merged(parts: dict[str, Searched], count: int, max_bytes: int) -> Searched:
    """The sort is stable, so each successor stays above what it replaces."""
    ranked, standing = [], []
    for name, part in parts.items():
        standing += [(structs.replace(hit, agent=name), span) for hit, span in part.standing]
        for hit, passage in zip(part.found, part.passages, strict=True):
            hit.agent = name
            ranked.append((hit, passage))
    ranked.sort(key=lambda pair: -pair[0].score)
    page = paging.fitting(ranked[:count], max_bytes)
    replies = [part.found for part in parts.values()]
    degraded = [reason for reply in replies for reason in reply.degraded]
    degraded += [CUT_SHORT] * (len(page) < len(ranked[:count]))
    view = structs.replace(replies[0].view, seq=max(reply.view.seq for reply in replies))
    pending = sum(reply.pending for reply in replies)
    hits, truncated = [hit for hit, _ in page], CUT_SHORT in degraded
    found = Recalled(hits, pending, view, truncated, list(dict.fromkeys(degraded)))
    standing.sort(key=lambda pair: -pair[0].score)
    return Searched(
        found, [passage for _, passage in page], standing[: preferences.most_among(count)]
    )
