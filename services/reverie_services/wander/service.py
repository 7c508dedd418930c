"""Answers `wander`, and wanders for idle agents."""

from reverie.client.client import Client
from reverie.protocol import events
from reverie.protocol.simulation import Wander, WanderReply
from reverie.protocol.verbs import Verbs
from reverie_engine.log.bus import Bus
from reverie_engine.serving.idle_jobs import when_idle
from reverie_engine.serving.server import Server
from reverie_engine.serving.simulation_run import MIN_FACTS, SimulationRun
from reverie_engine.simulation import scenes
from reverie_engine.simulation.seeds import WANDER
from reverie_services.wander.associations import association, find_threads


async def wander(client: Client, request: Wander) -> WanderReply:
    run = await SimulationRun.begin(client, request, WANDER)
    threads, view = find_threads(run), run.gathered.view
    found = [association(thread) for thread in threads]
    trace = [run.mix.step, {"step": "ASSOCIATE", "associations": len(found)}]
    reply = WanderReply(run.mix.seeds, found, trace, None, view.seq, view)
    if not run.rows:
        reply.note = f"No thread: it takes at least {MIN_FACTS} memories to wander."
    elif not found:
        reply.note = (
            "No thread: no two of these memories from different days share a name or topic."
        )
    if request.persist and found:
        pair = found[0].memories
        first, second = map(scenes.cited, pair, threads[0].quotes)
        text = f"An imagined connection: {first} may have to do with {second}."
        synthesis = run.synthetic("synthesis", text, pair)
        links = [
            events.LinkEvent(one.memories[0].memory_id, one.memories[1].memory_id, one.similarity)
            for one in found
        ]
        reply.memory_id = synthesis.memory_id
        reply.seq = (await run.record([synthesis, *links])).seq
    return reply


async def run(bus: Bus) -> None:
    async def in_background(client: Client, run_id: str) -> bool:
        await wander(client, Wander(persist=True, event_id=run_id))
        return True

    async with Server(bus, "wander") as server:
        await server.serve(Verbs.wander, lambda agent, request: wander(Client(bus, agent), request))
        await server.report()
        await when_idle(bus, "wander", in_background)
