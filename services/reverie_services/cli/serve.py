"""`reverie serve`: one service in this process, until it is told to stop."""

import argparse
import asyncio
import importlib
import os
import signal
import sys
from contextlib import suppress

from reverie.log.bus import open_bus
from reverie_services import SERVICES
from reverie_services.cli.options import Commands, add_command

_NATS_PATIENCE = 20.0  # a supervisor may start us before the server


def register(commands: Commands) -> None:
    parser = add_command(commands, "serve", "Run one service", serve, prints=False)
    parser.add_argument("service", choices=SERVICES)


def serve(arguments: argparse.Namespace) -> None:
    import structlog
    import uvloop

    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso", utc=True),
            # Plain tracebacks: the richer ones print local variables, and so memories' text.
            structlog.dev.ConsoleRenderer(
                colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
            ),
        ],
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
    structlog.contextvars.bind_contextvars(service=arguments.service)
    uvloop.run(_run_until_signalled(arguments.service, arguments.nats_url))


async def _run_until_signalled(name: str, url: str | None) -> None:
    task = asyncio.current_task()
    assert task is not None
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    service = importlib.import_module(f"reverie_services.{name}.service")
    if getattr(service, "YIELDS_CPU", False):
        os.nice(19)
    with suppress(asyncio.CancelledError):
        async with open_bus(url, patience=_NATS_PATIENCE) as bus:
            await service.run(bus)
