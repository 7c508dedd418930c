"""`reverie status`: whether NATS and each service are up, and how they are doing."""

import argparse
import asyncio

from reverie.client.connection import without_secrets
from reverie.environment import nats_url
from reverie.protocol.admin import ServiceStatus
from reverie_engine.log.bus import open_bus
from reverie_engine.serving.status import service_status
from reverie_services import SERVICES
from reverie_services.cli.output import cell, print_result


async def run(arguments: argparse.Namespace) -> int:
    names = [arguments.service] if arguments.service else SERVICES
    async with open_bus(arguments.nats_url) as bus:
        services = await asyncio.gather(*(service_status(bus, name) for name in names))
        server = bus.nats.connected_server_version
    version = f"{server.major}.{server.minor}.{server.patch}"
    url = without_secrets(nats_url(arguments.nats_url))
    result = {"nats": {"url": url, "version": version}, "services": services}
    rows = [("nats", "up", f"{url}, version {version}"), *map(_row, services)]
    print_result(arguments, result, ("service", "state", "detail"), rows)
    return 1 if any(service.problem for service in services) else 0


def _row(status: ServiceStatus) -> tuple[str, str, str]:
    details = [f"{name} {cell(value)}" for name, value in status.figures.items()]
    if status.problem:
        details.insert(0, status.problem)
    state = "down" if not status.ready else "degraded" if status.problem else "up"
    return status.service, state, ", ".join(details)
