"""Three NATS servers in a cluster."""

import re
from contextlib import ExitStack, asynccontextmanager

from paths import ROOT
from reverie import Unavailable
from reverie_engine.log.bus import open_bus
from servers import LocalNats, eventually, free_port


def cluster(folder):
    """Three servers, from deploy/cluster.conf with local addresses."""
    ports = {f"nats-{number}": free_port() for number in (1, 2, 3)}
    text = (ROOT / "deploy/cluster.conf").read_text().split("\n", 1)[1]
    text = re.sub(r"(nats-\d):6222", lambda found: f"127.0.0.1:{ports[found[1]]}", text)
    return {
        name: LocalNats(
            folder / name,
            text.replace("$NODE", name).replace("port: 6222", f"listen: 127.0.0.1:{port}"),
        )
        for name, port in ports.items()
    }


def start_cluster(folder, stack):
    """The servers by name, which run until the stack closes, and their URL."""
    servers = cluster(folder)
    for server in servers.values():
        stack.enter_context(server)
    return servers, ",".join(server.url for server in servers.values())


@asynccontextmanager
async def running_cluster(folder):
    """The servers, their URL and a bus, once a stream can be placed on all three."""
    with ExitStack() as stack:
        servers, url = start_cluster(folder, stack)
        async with open_bus(url) as bus:
            await answered(bus, "STREAM.CREATE.PROBE", {"name": "PROBE", "num_replicas": 3})
            yield servers, url, bus


async def answered(bus, api, body=None):
    """The reply to a JetStream call, once there is a leader to give one."""

    async def reply():
        try:
            return await bus.jetstream(api, body, timeout=0.5)
        except Unavailable:
            return None

    return await eventually(reply)


def deployed_nats(folder):
    """A `LocalNats` with the configuration that compose uses, and its `monitoring_port`."""
    nats = LocalNats(folder)
    nats.monitoring_port = free_port()
    config = (ROOT / "deploy/nats.conf").read_text()
    config = config.replace("/data", str(nats.store)).replace("$MAX_FILE_STORE", "1000TB")
    config = config.replace("port: 4222", f"listen: 127.0.0.1:{nats.port}")
    config = config.replace("http_port: 8222", f"http: 127.0.0.1:{nats.monitoring_port}")
    nats.config.write_text(config)
    return nats
