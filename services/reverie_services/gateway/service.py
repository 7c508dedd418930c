"""Listens for HTTP."""

import asyncio
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
import uvicorn

from reverie import settings
from reverie.api.server import Server
from reverie.api.tokens import Tokens
from reverie.errors import Unavailable
from reverie.log.bus import Bus
from reverie_services.gateway.app import Gateway
from reverie_services.gateway.guard import Guard

log = structlog.get_logger()


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the process has its own handlers


async def run(bus: Bus) -> None:
    host, port = os.environ.get("REVERIE_HTTP_HOST") or "127.0.0.1", settings.http_port()
    tokens = Tokens(settings.data_dir())
    guard = Guard(tokens, host)
    if guard.needs_token and tokens.ensure_one():
        log.info("made a token; read it with `docker compose exec gateway reverie token show`")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise Unavailable(f"cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    gateway = Gateway(bus, guard)
    config = uvicorn.Config(
        gateway,
        lifespan="off",
        ws="none",
        access_log=False,  # a query string can hold a memory's id
        log_level="warning",
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    http = _HttpServer(config)
    async with gateway.running(), Server(bus, "gateway") as server:
        serving = asyncio.create_task(http.serve([listener]))
        await server.report()
        try:
            await asyncio.shield(serving)
        finally:
            http.should_exit = True
            await serving
