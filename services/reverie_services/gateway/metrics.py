"""Prometheus metrics: the gateway's own latencies, and each service's figures."""

import asyncio

from prometheus_client import CollectorRegistry, Gauge, Histogram, generate_latest

from reverie.protocol.admin import ServiceStatus
from reverie_engine.log.bus import Bus
from reverie_engine.serving.status import service_status
from reverie_services import SERVICES

_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


async def statuses(bus: Bus) -> list[ServiceStatus]:
    return await asyncio.gather(*(service_status(bus, name) for name in SERVICES))


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self.latency = Histogram(
            "reverie_request_latency_seconds",
            "Time to answer a verb over HTTP",
            ["verb", "status"],
            registry=self._registry,
            buckets=_BUCKETS,
        )

    async def text(self, bus: Bus) -> bytes:
        scraped, gauges = CollectorRegistry(), dict[str, Gauge]()
        for status in await statuses(bus):
            health = {"up": status.ready, "degraded": status.problem is not None}
            for name, value in (health | status.figures).items():
                if not isinstance(value, str):
                    if name not in gauges:
                        gauges[name] = Gauge(f"reverie_{name}", name, ["service"], registry=scraped)
                    gauges[name].labels(status.service).set(value)
        return generate_latest(self._registry) + generate_latest(scraped)
