"""Starts recall, and keeps it running."""

import asyncio
from contextlib import closing, suppress

from reverie.protocol import subjects
from reverie.protocol.admin import STARTING, ServiceStatus
from reverie.protocol.errors import Unavailable
from reverie.protocol.verbs import READ_VERBS, Verbs
from reverie_engine import settings
from reverie_engine.embedding import endpoint
from reverie_engine.embedding.embedder import Embedder
from reverie_engine.embedding.endpoint import EndpointModel
from reverie_engine.embedding.models import Model, load_model
from reverie_engine.embedding.sources import ModelSettings
from reverie_engine.log import streams
from reverie_engine.log.bus import Bus
from reverie_engine.ranking.results import warm_up
from reverie_engine.serving.server import Server
from reverie_engine.serving.sharding import Shard
from reverie_engine.storage.projection import current_space
from reverie_services.recall import health
from reverie_services.recall.admin_verbs import AdminHandlers
from reverie_services.recall.calibration import Calibration
from reverie_services.recall.endings import Endings
from reverie_services.recall.live import QUERIES, Live
from reverie_services.recall.reads import Reads
from reverie_services.recall.retention import Retainer
from reverie_services.recall.reviews import Reviews
from reverie_services.recall.searches import Searches
from reverie_services.recall.simulation_verbs import SimulationHandlers
from reverie_services.recall.undo import Undo
from reverie_services.recall.writer import Writer
from reverie_services.recall.writes import Writes


async def run(bus: Bus) -> None:
    await streams.prepare(bus)
    model = await _model(bus)
    warm_up(model.space)
    with closing(Embedder(model)) as embedder:
        live = Live(bus, embedder, Shard(*settings.shard()))
        reads, writer, admin = Reads(live), Writer(live), AdminHandlers(live)
        undo, retainer, calibration = Undo(live, writer), Retainer(live, writer), Calibration(live)
        searches = Searches(live, reads, calibration)
        simulations = SimulationHandlers(live, reads, writer, calibration)
        writes = Writes(live, writer, searches)
        async with Server(bus, "recall", live.shard) as server:
            server.on_user = writes.keep_name
            await server.serve_methods(writes, Endings(live, writer), undo, retainer, searches)
            await server.serve_methods(simulations, Reviews(live))
            for name in READ_VERBS.keys() - {"recall"}:
                await server.serve(READ_VERBS[name], reads.handler(name))
            await server.serve(Verbs.rejected, admin.rejected)
            await server.serve_joined(Verbs.all_rejected, admin.rejected, admin.join_rejected)
            await server.serve_joined(Verbs.agents, admin.agents, admin.join_agents)
            await server.serve_joined(Verbs.due, admin.due, admin.join_due)
            await server.refuse_dotted_agents()
            own = subjects.status(health.name_of(live.shard))
            await server.on(own, lambda _: health.of_this_shard(live))
            await server.on(subjects.status("recall"), lambda _: health.of_all_shards(live))
            await live.run(undo.carry_out_rollbacks, retainer.prune_in_background)


async def _model(bus: Bus) -> Model:
    """An endpoint may be away for a while. Keywords can answer meanwhile, if it was used before."""
    chosen = ModelSettings.from_environment()
    if not chosen.url:
        return await asyncio.to_thread(load_model, chosen)
    model = EndpointModel(chosen.model, chosen.url, chosen.api_key)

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
                if (before.model, before.revision) == (chosen.model, endpoint.REVISION):
                    model.dimensions = before.dimensions
                    return model
            await asyncio.sleep(1)
