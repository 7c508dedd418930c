"""Starts recall, and keeps it running."""

import asyncio
from contextlib import closing, suppress

from reverie.api.replies import ServiceStatus
from reverie.api.server import Server
from reverie.api.status import STARTING
from reverie.api.verbs import Verbs
from reverie.embedding import endpoint
from reverie.embedding.embedder import Embedder
from reverie.embedding.endpoint import EndpointModel
from reverie.embedding.models import Model, load_model
from reverie.embedding.sources import ModelSettings
from reverie.errors import Unavailable
from reverie.log import streams, subjects
from reverie.log.bus import Bus
from reverie.ranking.search import warm_up
from reverie.replay.projection import current_space
from reverie.sharding import Shard
from reverie_services.recall import health
from reverie_services.recall.endings import Endings
from reverie_services.recall.everyone import Everyone
from reverie_services.recall.inner_life import InnerLife
from reverie_services.recall.live import QUERIES, Live
from reverie_services.recall.reads import Reads
from reverie_services.recall.writer import Writer
from reverie_services.recall.writes import Writes


async def run(bus: Bus) -> None:
    await streams.prepare(bus)
    model = await _model(bus)
    warm_up(model.space)
    with closing(Embedder(model)) as embedder:
        live = Live(bus, embedder, Shard.from_environment())
        reads, writer = Reads(live), Writer(live)
        writes, endings = Writes(live, writer), Endings(live, writer)
        inner = InnerLife(live, reads, writer)
        everyone = Everyone(live)
        async with Server(bus, "recall", live.shard) as server:
            await server.serve(Verbs.remember, writes.remember)
            await server.serve(Verbs.revise, writes.remember)
            await server.serve(Verbs.remember_many, writes.remember_many)
            await server.serve(Verbs.append, writes.append)
            await server.serve(Verbs.forget, endings.forget)
            await server.serve(Verbs.erase, endings.erase)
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
            own = subjects.status(health.name_of(live.shard))
            await server.on(own, lambda _: health.of_this_shard(live))
            await server.on(subjects.status("recall"), lambda _: health.of_all_shards(live))
            await live.run()


async def _model(bus: Bus) -> Model:
    """An endpoint may be away for a while. Keywords can answer meanwhile, if it was used before."""
    settings = ModelSettings.from_environment()
    if not settings.url:
        return await asyncio.to_thread(load_model, settings)
    model = EndpointModel(settings.model, settings.url, settings.api_key)

    async def waiting() -> ServiceStatus:
        return ServiceStatus("recall", False, None if bus.problems.current() else STARTING)

    async with Server(bus, "recall") as server:
        await server.report(waiting)
        while True:
            with bus.problems.attempt(QUERIES, Unavailable):
                await asyncio.to_thread(lambda: model.space)
                return model
            with suppress(Unavailable):  # the status shows that the connection is down
                before = await current_space(bus)
                if (before.model, before.revision) == (settings.model, endpoint.REVISION):
                    model.dimensions = before.dimensions
                    return model
            await asyncio.sleep(1)
