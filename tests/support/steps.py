"""Things that many tests do to a running Reverie, or wait for."""

import json

from histories import STEP
from reverie.protocol import times
from reverie_engine.serving.status import service_status
from reverie_engine.storage import snapshotting
from servers import eventually

# In seconds. A random history that starts here ends before now.
START = times.now() // times.SECOND - 200 * STEP


async def publish(bus, events, agent="ada"):
    subject = f"KANNAKA.events.{agent}.memory"
    return await bus.store([(f"{subject}.{k}", json.dumps(body).encode()) for k, body in events])


async def take_snapshot(bus, *agents, keep=2):
    made = []
    await snapshotting.snapshot_agents(bus, agents or ["ada"], keep, made.append)
    return made[0].manifest


async def erasures_finished(memory):
    async def done():
        return not (await memory.stats()).erasing

    await eventually(done)


async def problem_of(bus, service, containing):
    async def found():
        problem = (await service_status(bus, service)).problem
        return problem if problem and containing in problem else None

    return await eventually(found)


async def recovered(bus, service):
    async def sound():
        return not (await service_status(bus, service)).problem

    await eventually(sound)
