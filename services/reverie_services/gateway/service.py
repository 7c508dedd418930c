"""Listens for HTTP."""

import asyncio
import shlex
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import structlog
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from reverie.client.credentials import has_credentials
from reverie.protocol.errors import Unavailable
from reverie_engine import settings
from reverie_engine.log.bus import Bus
from reverie_engine.serving.server import Server
from reverie_engine.serving.tokens import Tokens
from reverie_services.gateway.app import Gateway
from reverie_services.gateway.failures import library_logs
from reverie_services.gateway.guard import Guard

log = structlog.get_logger()


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the process has its own handlers


class _HttpProtocol(HttpToolsProtocol):
    """uvicorn tells only the last of several pipelined requests that the client has left.

    The one that is being answered would go on to write to a closed connection, and fail.
    """

    _answering: RequestResponseCycle | None = None

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._answering = cycle
        super()._start_asgi_task(cycle, app)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._answering and not self._answering.response_complete:
            self._answering.disconnected = True
            self._answering.message_event.set()
        super().connection_lost(exc)


async def run(bus: Bus) -> None:
    host, port = settings.http_host(), settings.http_port()
    folder = settings.data_dir()
    tokens = Tokens(folder)
    guard = Guard(tokens, host, nats_credentials=has_credentials(bus.nats))
    if guard.needs_token:
        tokens.ensure_one()
        log.info(
            f"HTTP needs a token: run `reverie token show --data-dir {shlex.quote(str(folder))}` "
            "(with Compose, after `docker compose exec gateway`)"
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise Unavailable(f"cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    gateway = Gateway(bus, guard)
    config = uvicorn.Config(
        gateway,
        http=_HttpProtocol,
        lifespan="off",
        ws="none",
        access_log=False,  # a query string can hold a memory's id
        log_config=None,  # its own handler would print an exception's message
        log_level="warning",
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    http = _HttpServer(config)
    async with library_logs(), gateway.running(), Server(bus, "gateway") as server:
        serving = asyncio.create_task(http.serve([listener]))
        await server.report()
        try:
            await asyncio.shield(serving)
        finally:
            http.should_exit = True
            await serving
