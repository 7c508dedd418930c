"""The verbs about all agents. Each shard answers for its own, and any one joins the answers."""

import heapq
from collections.abc import Sequence
from itertools import islice

from reverie.protocol import paging, simulation, times
from reverie.protocol.admin import Agents, RejectedPage, Rejections
from reverie.protocol.ids import is_agent
from reverie.protocol.views import Page
from reverie_engine.hrm.tables import CLOCK_SLACK
from reverie_engine.log import streams
from reverie_engine.reading import memories
from reverie_engine.serving.rejections import page_of
from reverie_services.recall.agent_cache import summary_of
from reverie_services.recall.live import Live

_DUE_AT_ONCE = 2000


class AdminHandlers:
    def __init__(self, live: Live) -> None:
        self._live = live

    async def agents(self, _: str, request: Page) -> Agents:
        await self._live.follower.fresh()
        hrms, away = self._live.agents.hrms, self._live.agents.away
        names = sorted(n for n in (*hrms, *away) if is_agent(n) and n > (request.cursor or ""))
        own = {
            name: away.get(name) or summary_of(hrms[name]) for name in names[: request.limit + 1]
        }
        counts = {agent: summary.count for agent, summary in own.items()}
        users = {agent: summary.name for agent, summary in own.items() if summary.name}
        return self.join_agents(request, [Agents([], counts, None, users)])

    def join_agents(self, request: Page, parts: Sequence[Agents]) -> Agents:
        counts = {name: count for part in parts for name, count in part.counts.items()}
        users = {name: user for part in parts for name, user in part.names.items()}
        cursors = [part.cursor for part in parts if part.cursor]
        names = [name for name in sorted(counts) if not cursors or name <= min(cursors)]
        rows = ((name, users.get(name)) for name in names[: request.limit])
        page = dict(paging.fitting(rows, self._live.bus.max_payload // 4))
        cursor = max(page) if cursors or len(page) < len(names) else None
        named = {name: user for name, user in page.items() if user}
        return Agents(list(page), {name: counts[name] for name in page}, cursor, named)

    async def rejected(self, agent: str, request: RejectedPage) -> Rejections:
        """Of one agent, or with none named, of all."""
        hrms = [await self._live.fresh(agent)]
        if not agent:
            agents = self._live.agents
            absent = [name for name, summary in agents.away.items() if summary.rejected]
            hrms = [await agents.hrm(name) for name in (*agents.hrms, *absent)]
        after, backwards = paging.position(request.cursor), request.order == "newest"
        own = (memories.rejections(hrm, after, backwards=backwards) for hrm in hrms)
        merged = heapq.merge(*own, key=lambda one: one.seq, reverse=backwards)
        return await page_of(self._live.bus, streams.MEMORY, merged, request)

    def join_rejected(self, request: RejectedPage, parts: Sequence[Rejections]) -> Rejections:
        """No page goes past the end of a part that has more."""
        sign = -1 if request.order == "newest" else 1
        cursors = [sign * int(part.cursor) for part in parts if part.cursor]
        every = sorted((one for part in parts for one in part.rejected), key=lambda r: sign * r.seq)
        found = [one for one in every if not cursors or sign * one.seq <= min(cursors)]
        page = paging.fitting(found[: request.size()], self._live.bus.max_payload)
        return Rejections(page, str(page[-1].seq) if cursors or len(page) < len(found) else None)

    async def due(self, _: str, request: simulation.Due) -> simulation.DueReply:
        await self._live.follower.fresh()
        agents = self._live.agents
        known = {name: own.progress for name, own in agents.away.items()}
        known |= {name: hrm.progress for name, hrm in agents.hrms.items()}
        now = times.now()
        quiet_since = now - request.idle_seconds * times.SECOND
        due = (
            (agent, progress.last_fact_seq)
            for agent in (known if request.agents is None else known.keys() & request.agents)
            if (progress := known[agent]).last_fact_seq > progress.rested.get(request.job, 0)
            if not quiet_since < progress.last_fact_at <= now + CLOCK_SLACK
            if is_agent(agent) and not self._live.announcer.waiting(agent)
        )
        return simulation.DueReply(dict(islice(due, _DUE_AT_ONCE)))

    def join_due(
        self, _: simulation.Due, parts: Sequence[simulation.DueReply]
    ) -> simulation.DueReply:
        due = (pair for part in parts for pair in part.agents.items())
        return simulation.DueReply(dict(islice(due, 4 * _DUE_AT_ONCE)))
