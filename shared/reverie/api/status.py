"""Asking a service how it is."""

import msgspec

from reverie.api.replies import ServiceStatus
from reverie.errors import TimedOut, Unavailable
from reverie.log import subjects
from reverie.log.bus import Bus

NOT_RUNNING, NOT_ANSWERING = "not running", "not answering"


async def service_status(bus: Bus, service: str) -> ServiceStatus:
    try:
        reply = await bus.request(subjects.status(service), b"{}", 5, service)
    except TimedOut:
        return ServiceStatus(service, ready=False, problem=NOT_ANSWERING)
    except Unavailable:
        return ServiceStatus(service, ready=False, problem=NOT_RUNNING)
    return msgspec.json.decode(reply.data, type=ServiceStatus)
