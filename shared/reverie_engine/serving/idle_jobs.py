"""Work that an agent gets when it is idle and has learned something since the last time."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Literal

from reverie.client.client import Client
from reverie.protocol import events
from reverie.protocol.errors import Unavailable, described
from reverie.protocol.ids import derived_id
from reverie_engine import settings
from reverie_engine.log.bus import Bus
from reverie_engine.log.lease import under_lease
from reverie_engine.serving.simulation_run import append

Job = Literal["wander", "nrem", "rem", "imagine"]
# Called with an id that is the same for the same job and facts. It says whether it has finished.
Work = Callable[[Client, str], Awaitable[bool]]


async def when_idle(bus: Bus, job: Job, work: Work) -> None:
    """Never returns, so that a service can run on it alone."""
    agents = settings.background_agents()
    idle = settings.idle_before[job]()
    if agents == []:
        await asyncio.Event().wait()
    admin = Client(bus, None)

    async def serve(agent: str, through: int) -> None:
        client, run_id = admin.agent(agent), derived_id(f"{job}/{agent}/{through}")
        if await work(client, run_id):
            await append(client, [events.RestedEvent(job, through, event_id=f"{run_id}/rested")])

    async def one_round() -> None:
        """An agent whose work fails does not keep the others from theirs."""
        failures = []
        for agent, through in (await admin.due(job, idle, agents)).agents.items():
            try:
                await serve(agent, through)
            except Exception as error:
                failures.append(f"for {agent}, {described(error)}")
        if failures:
            raise Unavailable(failures[0])

    async def rounds() -> None:
        try:
            while True:
                await asyncio.sleep(min(max(idle / 4, 0.02), 5))
                with bus.problems.attempt(f"background {job}"):
                    await one_round()
        finally:
            bus.problems.clear(f"background {job}")

    await under_lease(bus, job, rounds)
