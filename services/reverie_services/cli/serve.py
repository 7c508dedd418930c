"""`reverie serve`: one service in this process, until it is told to stop."""

import argparse
import asyncio
import gc
import importlib
import logging
import os
import signal
import sys
from collections.abc import Awaitable
from contextlib import suppress

import structlog
import uvloop

from reverie.client import problems
from reverie_engine.log.bus import open_bus

_NATS_PATIENCE = 20.0  # a supervisor may start us before the server


def serve(arguments: argparse.Namespace) -> None:
    # One thread a process: numpy's pool spins on small matrices, and takes recall's core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    steps: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso", utc=True),
    ]
    render = structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty())
    structlog.configure([*steps, render], logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    # What a client also runs writes to the standard library's log.
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=steps))
    problems.log.addHandler(handler)
    problems.log.setLevel(logging.INFO)
    problems.log.propagate = False
    structlog.contextvars.bind_contextvars(service=arguments.service)
    uvloop.run(until_signalled(_run(arguments.service, arguments.nats_url)))


async def until_signalled(work: Awaitable[None]) -> None:
    """Runs the work, and cancels it on Ctrl-C or a request to terminate."""
    task = asyncio.ensure_future(work)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with suppress(asyncio.CancelledError):
        await task


async def _run(name: str, url: str | None) -> None:
    service = importlib.import_module(f"reverie_services.{name}.service")
    if getattr(service, "YIELDS_CPU", False):
        os.nice(19)
    # A fold makes many small objects and no cycles, and each full collection stalls reads.
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
    async with open_bus(url, patience=_NATS_PATIENCE) as bus:
        await service.run(bus)
