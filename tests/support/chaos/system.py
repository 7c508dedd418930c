"""The processes under test, and a proxy between them and NATS."""

import asyncio
import os
import subprocess
from contextlib import suppress

from servers import REVERIE, Killable, free_port


class Proxy:
    """Forwards to a local port. Its connections can be cut, and its traffic delayed."""

    def __init__(self, target):
        self.target, self.port, self.delay = target, free_port(), 0.0
        self.url = f"nats://127.0.0.1:{self.port}"
        self._writers = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port)
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()

    def cut(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _serve(self, reader, writer):
        with suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.target)
            await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))
        writer.close()

    async def _pump(self, reader, writer):
        self._writers.add(writer)
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                await asyncio.sleep(self.delay)
                writer.write(data)
                await writer.drain()
        self._writers.discard(writer)
        writer.close()


class Service(Killable):
    """One `reverie serve` process. Only a fault that killed it starts it again."""

    def __init__(self, name, url, log, **settings):
        self.name, self.log = name, log
        self.environment = os.environ | {"REVERIE_NATS_URL": url}
        self.environment |= {f"REVERIE_{key}": str(value) for key, value in settings.items()}

    def start(self):
        with self.log.open("ab") as log:
            command = [*REVERIE, "serve", self.name]
            self.process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
        return self
