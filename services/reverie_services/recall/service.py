"""Starts recall, and keeps it running."""

import asyncio
from contextlib import closing
from functools import partial

from reverie.api.replies import Figures, ServiceStatus
from reverie.api.server import Server
from reverie.api.verbs import Verbs
from reverie.embedding.embedder import Embedder
from reverie.embedding.models import load_model
from reverie.embedding.sources import ModelSettings
from reverie.hrm.reads import rejected_count
from reverie.log import streams
from reverie.log.bus import Bus
from reverie.ranking.search import warm_up
from reverie.sharding import Shard
from reverie_services.recall.everyone import Everyone
from reverie_services.recall.inner_life import InnerLife
from reverie_services.recall.live import Live
from reverie_services.recall.reads import Reads
from reverie_services.recall.writes import Writes


async def run(bus: Bus) -> None:
    await streams.prepare(bus)
    model = await asyncio.to_thread(load_model, ModelSettings.from_environment())
    warm_up(model.space)
    with closing(Embedder(model)) as embedder:
        live = Live(bus, embedder, Shard.from_environment())
        reads, writes = Reads(live), Writes(live)
        inner = InnerLife(live, reads, writes)
        everyone = Everyone(live)
        async with Server(bus, "recall", live.shard) as server:
            await server.serve(Verbs.remember, writes.remember)
            await server.serve(Verbs.revise, writes.remember)
            await server.serve(Verbs.remember_many, writes.remember_many)
            await server.serve(Verbs.append, writes.append)
            await server.serve(Verbs.forget, writes.forget)
            await server.serve(Verbs.erase, writes.erase)
            await server.serve(Verbs.recall, reads.recall)
            await server.serve(Verbs.get, reads.get)
            await server.serve(Verbs.history, reads.history)
            await server.serve(Verbs.list, reads.list)
            await server.serve(Verbs.stats, reads.stats)
            await server.serve(Verbs.diff, reads.diff)
            await server.serve(Verbs.constellation, reads.constellation)
            await server.serve(Verbs.rejected, everyone.rejected)
            await server.serve_joined(Verbs.all_rejected, everyone.rejected, everyone.join_rejected)
            await server.serve_joined(Verbs.agents, everyone.agents, everyone.join_agents)
            await server.serve(Verbs.dreams, inner.dreams)
            await server.serve(Verbs.identity, inner.identity)
            await server.serve(Verbs.categorize, inner.categorize)
            await server.serve(Verbs.trust, inner.trust)
            await server.serve(Verbs.shortlist, inner.shortlist)
            await server.serve(Verbs.lookup, inner.lookup)
            await server.serve(Verbs.episodes, inner.episodes)
            await server.serve(Verbs.pairing, inner.pairing)
            await server.serve_joined(Verbs.due, everyone.due, everyone.join_due)
            await server.refuse_dotted_agents()
            await server.report(partial(_status, live))
            await live.run()


def _status(live: Live) -> ServiceStatus:
    residence = live.residence
    figures: Figures = {
        "agents": len(residence.hrms) + len(residence.away),
        "in_memory": len(residence.hrms),
        "lag": live.follower.lag,
        "pending": live.announcer.waiting(),
        "rejected": sum(map(rejected_count, residence.hrms.values()))
        + sum(summary.rejected for summary in residence.away.values()),
        "embedded": live.embedder.embedded,
        "from_snapshots": residence.from_snapshots,
        "model": live.embedder.space.model,
        "shard": live.shard.name,
    }
    problem = live.follower.problem
    return ServiceStatus("recall", problem is None, problem or live.announcer.problem, figures)
