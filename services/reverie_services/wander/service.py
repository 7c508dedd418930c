"""Answers `wander`, and wanders for idle agents."""

from reverie import events
from reverie.api.client import Client
from reverie.api.server import Server
from reverie.api.simulation import Wander, Wandered
from reverie.api.verbs import Verbs
from reverie.background import when_idle
from reverie.log.bus import Bus
from reverie.simulation import scenes
from reverie.simulation.pathway import Pathway
from reverie.simulation.seeds import WANDER
from reverie_services.wander.associations import associate


async def wander(client: Client, request: Wander) -> Wandered:
    pathway = await Pathway.begin(client, request, WANDER)
    found, view = associate(pathway.mix), pathway.gathered.view
    trace = [pathway.mix.step, {"step": "ASSOCIATE", "associations": len(found)}]
    reply = Wandered(pathway.mix.seeds, found, trace, None, view.seq, view)
    if request.persist and found:
        pair = found[0].memories
        first, second = (scenes.cited(memory, scenes.best_quote(memory)) for memory in pair)
        text = f"An imagined connection: {first} may have to do with {second}."
        synthesis = pathway.synthetic("synthesis", text, pair)
        links = [
            events.Link(one.memories[0].memory_id, one.memories[1].memory_id, one.similarity)
            for one in found
        ]
        reply.memory_id = synthesis.memory_id
        reply.seq = (await pathway.record([synthesis, *links])).seq
    return reply


async def run(bus: Bus) -> None:
    async def in_background(client: Client, run_id: str) -> bool:
        await wander(client, Wander(persist=True, event_id=run_id))
        return True

    async with Server(bus, "wander") as server:
        await server.serve(Verbs.wander, lambda agent, request: wander(Client(bus, agent), request))
        await server.report()
        await when_idle(bus, "wander", in_background)
