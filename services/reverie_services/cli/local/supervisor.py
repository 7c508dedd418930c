"""Starting the server and the services in order, and keeping them running."""

import asyncio
import os
import sys
import time
from collections import deque
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from typing import IO

from reverie.client.connection import without_secrets
from reverie.client.tasks import stop
from reverie.environment import DEFAULT_URL
from reverie.protocol.admin import NOT_ANSWERING, NOT_RUNNING
from reverie.protocol.errors import Unavailable
from reverie_engine.log import streams
from reverie_engine.log.bus import Bus, open_bus
from reverie_engine.serving.status import service_status
from reverie_services import SERVICES
from reverie_services.cli.local import instance, logs, nats_server
from reverie_services.cli.local.children import Children
from reverie_services.cli.local.plan import Plan
from reverie_services.cli.local.watchdog import Watchdog, disk_problem
from reverie_services.cli.serve import until_signalled

# -P: a `reverie.py` in the working directory must not be imported in our place.
REVERIE = [sys.executable, "-P", "-m", "reverie_services"]
# After this long, a service that has not started on a full disk is taken to be waiting for room.
_FULL_DISK_PATIENCE = 20


class Supervisor:
    def __init__(self, plan: Plan, lock: IO[bytes]) -> None:
        self._plan = plan
        self._lock = lock
        self._children = Children(lock)
        self._watchdog: Watchdog | None = None
        self._server_output: int | None = None
        self._server_said = deque(["it said nothing"], maxlen=1)

    def run(self, server: nats_server.Launch | None) -> None:
        """Returns after Ctrl-C or a request to terminate, once every child has gone."""
        with ExitStack() as pipes, self._children:
            if server:
                restart = partial(self._restart_server, server)
                self._watchdog = Watchdog(self._plan.url, server.store, restart)
                log = logs.LogFile(self._plan.folder / "nats.log")
                listeners = log.write, self._watchdog.read, self._server_said.append
                self._server_output = pipes.enter_context(logs.piped(*listeners))
            asyncio.run(until_signalled(self._supervise(server)))

    def _start_server(self, server: nats_server.Launch, read_only: bool = False) -> None:
        environment = server.environment(read_only)
        self._children.start("nats", server.command, environment, self._server_output)

    async def _restart_server(self, server: nats_server.Launch, read_only: bool) -> None:
        async with self._children.replacing("nats"):
            self._start_server(server, read_only)

    async def _supervise(self, server: nats_server.Launch | None) -> None:
        plan, children = self._plan, self._children
        if server:
            self._start_server(server)
        async with AsyncExitStack() as watching:
            duties = []
            async with AsyncExitStack() as starting:
                bus = await self._connect(starting)
                await streams.declare_streams(bus)
                if self._watchdog:  # already, since a service may need to write before it is ready
                    duties.append(asyncio.create_task(self._watchdog.run()))
                    watching.push_async_callback(stop, duties[0])
                problems = await self._start_services(bus)
            instance.describe(self._lock, instance.Instance(os.getpid(), plan.url, True, problems))
            print_welcome(plan, problems, stop="Ctrl-C")
            await asyncio.gather(children.keep_alive(), *duties)

    async def _connect(self, stack: AsyncExitStack) -> Bus:
        while True:  # a large store takes the server a while to open
            try:
                return await stack.enter_async_context(open_bus(self._plan.url))
            except Unavailable:
                if not self._plan.port:
                    raise
            await asyncio.sleep(0.05)
            if self._children.stopped():
                await asyncio.sleep(0.1)  # for its last line to come through the pipe
                log = self._plan.folder / "nats.log"
                raise Unavailable(f"nats stopped as it started ({self._server_said[0]}): see {log}")

    async def _start_services(self, bus: Bus) -> list[str]:
        """What keeps any of them from serving."""
        for name in SERVICES:
            self._children.start(name, [*REVERIE, "serve", name], self._plan.environment)
        deadline = time.monotonic() + _FULL_DISK_PATIENCE
        problems = []
        for name in SERVICES:
            if problem := await self._wait_for(bus, name, deadline):
                problems.append(f"{name} cannot serve: {problem}")
        if problem := disk_problem(self._plan.folder):
            problems.append(f"Writes fail until there is room: {problem}")
        return problems

    async def _wait_for(self, bus: Bus, name: str, deadline: float) -> str | None:
        """Why the service cannot serve, or None once it is ready."""
        while not (status := await service_status(bus, name)).ready:
            if status.problem not in ("starting", NOT_RUNNING, NOT_ANSWERING):
                return status.problem
            stopped = self._children.stopped()
            late = time.monotonic() > deadline
            if stopped or late:
                # A full disk is no reason to give up: the other services can answer reads.
                problem = disk_problem(self._plan.folder)
                if problem and (late or name in stopped):
                    return problem
                if stopped and not problem:
                    raise Unavailable(f"{stopped[0]} stopped as it started")
            await asyncio.sleep(1 if late else 0.05)
        return None


def print_welcome(plan: Plan, problems: list[str], stop: str) -> None:
    url = without_secrets(plan.url)
    if problems:
        for problem in problems:
            logs.report(problem)
        print(f"Reverie stays up on {url}, so that you can repair it. {stop} stops it.", flush=True)
        return
    lines = [f"Reverie is ready on {url}, with its data in {plan.folder}. {stop} stops it.", ""]
    if url != DEFAULT_URL:
        lines.append(f"  export REVERIE_NATS_URL={url}")
    lines += [
        "  reverie import --sample --agent ada",
        '  reverie recall "Where does Ada live?" --agent ada',
        '  reverie recall "Where does Ada live?" --agent ada --as-of 2026-03-01',
    ]
    lines.append(f"  open http://{nats_server.HOST}:{plan.http_port}")
    print("\n".join(lines), flush=True)
