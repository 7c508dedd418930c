"""How a service is: asking it, and what it checks before it answers."""

import asyncio
from collections.abc import Iterable

import msgspec

from reverie.client.connection import Connection
from reverie.protocol import subjects
from reverie.protocol.admin import NOT_ANSWERING, NOT_RUNNING, STARTING, ServiceStatus
from reverie.protocol.errors import TimedOut, Unavailable
from reverie_engine.log import streams
from reverie_engine.log.bus import Bus


async def service_status(bus: Connection, service: str, timeout: float = 5) -> ServiceStatus:
    try:
        reply = await bus.request(subjects.status(service), b"{}", timeout, service)
    except TimedOut:
        return ServiceStatus(service, ready=False, problem=NOT_ANSWERING)
    except Unavailable:
        return ServiceStatus(service, ready=False, problem=NOT_RUNNING)
    return msgspec.json.decode(reply.data, type=ServiceStatus)


async def out_of_reach(bus: Bus, names: Iterable[str]) -> list[str]:
    """Why each of these streams cannot be used now, for those that cannot."""

    async def check(name: str) -> str | None:
        try:
            await streams.head(bus, name)
        except Unavailable as error:
            return f"the stream {name} is out of reach: {error}"
        return None

    return [found for found in await asyncio.gather(*map(check, names)) if found]


def with_problems(status: ServiceStatus, stopping: list[str], others: list[str]) -> ServiceStatus:
    """The status with these added. The `stopping` ones keep the service from serving."""
    if status.problem == STARTING:
        return status
    problems = dict.fromkeys(filter(None, [status.problem, *stopping, *others]))
    ready = status.ready and not stopping
    return ServiceStatus(status.service, ready, "; ".join(problems) or None, status.figures)
