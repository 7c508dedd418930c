"""The verbs about all agents. Each shard answers for its own, and any one joins the answers."""

import heapq
from collections.abc import Sequence
from itertools import islice

from reverie import times
from reverie.api import paging, replies, requests, simulation
from reverie.hrm import reads
from reverie.hrm.medium import CLOCK_SLACK
from reverie.ids import is_agent
from reverie_services.recall.live import Live
from reverie_services.recall.residence import summary_of

_DUE_AT_ONCE = 2000


class Everyone:
    def __init__(self, live: Live) -> None:
        self._live = live

    async def agents(self, _: str, request: requests.Page) -> replies.Agents:
        await self._live.follower.fresh()
        hrms, away = self._live.residence.hrms, self._live.residence.away
        names = sorted(n for n in (*hrms, *away) if is_agent(n) and n > (request.cursor or ""))
        counts = {
            name: (away.get(name) or summary_of(hrms[name])).count
            for name in names[: request.limit + 1]
        }
        return self.join_agents(request, [replies.Agents([], counts, None)])

    def join_agents(
        self, request: requests.Page, parts: Sequence[replies.Agents]
    ) -> replies.Agents:
        counts = {name: count for part in parts for name, count in part.counts.items()}
        cursors = [part.cursor for part in parts if part.cursor]
        names = [name for name in sorted(counts) if not cursors or name <= min(cursors)]
        page = paging.fitting(names[: request.limit], self._live.bus.max_payload // 4)
        more = cursors or len(page) < len(names)
        return replies.Agents(
            page, {name: counts[name] for name in page}, page[-1] if more else None
        )

    async def rejected(self, agent: str, request: requests.Page) -> replies.Rejections:
        """Of one agent, or with none named, of all."""
        hrms = [await self._live.fresh(agent)]
        if not agent:
            residence = self._live.residence
            absent = [name for name, summary in residence.away.items() if summary.rejected]
            hrms = [await residence.hrm(name) for name in (*residence.hrms, *absent)]
        after = paging.cursor_numbers(request.cursor, 1)[0] if request.cursor else 0
        merged = heapq.merge(*(reads.rejections(hrm, after) for hrm in hrms), key=lambda r: r.seq)
        found = replies.Rejections([*islice(merged, request.limit + 1)], None)
        return self.join_rejected(request, [found])

    def join_rejected(
        self, request: requests.Page, parts: Sequence[replies.Rejections]
    ) -> replies.Rejections:
        cursors = [int(part.cursor) for part in parts if part.cursor]
        every = sorted((one for part in parts for one in part.rejected), key=lambda one: one.seq)
        found = [one for one in every if not cursors or one.seq <= min(cursors)]
        page = paging.fitting(found[: request.limit], self._live.bus.max_payload)
        return replies.Rejections(
            page, str(page[-1].seq) if cursors or len(page) < len(found) else None
        )

    async def due(self, _: str, request: simulation.Due) -> simulation.Idle:
        await self._live.follower.fresh()
        residence = self._live.residence
        known = {name: own.progress for name, own in residence.away.items()}
        known |= {name: hrm.progress for name, hrm in residence.hrms.items()}
        now = times.now()
        quiet_since = now - request.idle_seconds * times.SECOND
        due = (
            (agent, progress.last_fact_seq)
            for agent in (known if request.agents is None else known.keys() & request.agents)
            if (progress := known[agent]).last_fact_seq > progress.rested.get(request.job, 0)
            if not quiet_since < progress.last_fact_at <= now + CLOCK_SLACK
            if is_agent(agent) and not self._live.announcer.waiting(agent)
        )
        return simulation.Idle(dict(islice(due, _DUE_AT_ONCE)))

    def join_due(self, _: simulation.Due, parts: Sequence[simulation.Idle]) -> simulation.Idle:
        due = (pair for part in parts for pair in part.agents.items())
        return simulation.Idle(dict(islice(due, 4 * _DUE_AT_ONCE)))
