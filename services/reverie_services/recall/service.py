"""Starts recall, and keeps it running."""

import asyncio
from contextlib import closing

import structlog

from reverie.api.replies import ServiceStatus
from reverie.api.server import Server
from reverie.api.verbs import Verbs
from reverie.embedding.embedder import Embedder
from reverie.embedding.models import load_model
from reverie.embedding.sources import ModelSettings
from reverie.log import streams
from reverie.log.bus import Bus
from reverie.ranking.search import warm_up
from reverie_services.recall.live import Live
from reverie_services.recall.reads import Reads
from reverie_services.recall.writes import Writes

log = structlog.get_logger()


async def run(bus: Bus) -> None:
    await streams.declare_streams(bus)
    model = await asyncio.to_thread(load_model, ModelSettings.from_environment())
    warm_up()
    with closing(Embedder(model)) as embedder:
        live = Live(bus, embedder)

        def status() -> ServiceStatus:
            return ServiceStatus("recall", True, None, {"embedded": embedder.embedded})

        async with live.following(), Server(bus, "recall", status) as server:
            reads, writes = Reads(live), Writes(live)
            await server.serve(Verbs.remember, writes.remember)
            await server.serve(Verbs.revise, writes.remember)
            await server.serve(Verbs.remember_many, writes.remember_many)
            await server.serve(Verbs.append, writes.append)
            await server.serve(Verbs.forget, writes.forget)
            await server.serve(Verbs.recall, reads.recall)
            await server.serve(Verbs.get, reads.get)
            await server.serve(Verbs.history, reads.history)
            await server.serve(Verbs.list, reads.list)
            await server.serve(Verbs.stats, reads.stats)
            await server.serve(Verbs.rejected, reads.rejected)
            await server.serve(Verbs.all_rejected, reads.rejected)
            await server.serve(Verbs.agents, reads.agents)
            await server.refuse_unknown()
            log.info("ready")
            await live.watch()
