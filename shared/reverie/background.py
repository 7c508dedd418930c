"""Work that an agent gets when it is idle and has learned something since the last time."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import Literal

from reverie import events, settings
from reverie.api.client import Client
from reverie.errors import Unavailable, described
from reverie.ids import checked_agent, derived_id
from reverie.log.bus import Bus
from reverie.log.lease import under_lease
from reverie.simulation.pathway import append

Job = Literal["wander", "nrem", "rem", "imagine"]
# Called with an id that is the same for the same job and facts. It says whether it has finished.
Work = Callable[[Client, str], Awaitable[bool]]

IDLE_SECONDS: dict[Job, float] = {"imagine": 60, "wander": 300, "nrem": 900, "rem": 1800}


def chosen_agents() -> list[str] | None:
    """The agents that get background work; None for all."""
    setting = os.environ.get("REVERIE_BACKGROUND", "").strip()
    if setting.lower() in ("", "all", "on", "true", "1"):
        return None
    if setting.lower() in ("off", "none", "false", "0"):
        return []
    return [checked_agent(name) for name in setting.replace(",", " ").replace(";", " ").split()]


async def when_idle(bus: Bus, job: Job, work: Work) -> None:
    """Never returns, so that a service can run on it alone."""
    agents = chosen_agents()
    idle = settings.seconds(f"REVERIE_{job.upper()}_IDLE", IDLE_SECONDS[job])
    if agents == []:
        await asyncio.Event().wait()
    admin = Client(bus, None)

    async def serve(agent: str, through: int) -> None:
        client, run_id = admin.agent(agent), derived_id(f"{job}/{agent}/{through}")
        if await work(client, run_id):
            await append(client, [events.Rested(job, through, event_id=f"{run_id}/rested")])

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
