"""`reverie up` and `reverie down`."""

import argparse
import asyncio
import os
import signal
import stat
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO

from msgspec import Struct

from reverie import settings
from reverie.api.status import NOT_ANSWERING, NOT_RUNNING, service_status
from reverie.embedding.sources import fetch_configured_model
from reverie.errors import InvalidInput, Unavailable
from reverie.log import streams
from reverie.log.bus import DEFAULT_URL, Bus, open_bus, without_secrets
from reverie_services import SERVICES
from reverie_services.cli.output import note
from reverie_services.cli.serve import until_signalled

if sys.platform == "win32":
    raise Unavailable("on Windows, run Reverie with `docker compose up`, or under WSL")

from reverie_services.cli.local import instance, nats_server
from reverie_services.cli.local.children import Children

# -P: a `reverie.py` in the working directory must not be imported in our place.
_REVERIE = [sys.executable, "-P", "-m", "reverie_services"]


class Plan(Struct):
    folder: Path
    port: int | None  # of our own NATS
    url: str
    http_port: int

    @classmethod
    def of(cls, arguments: argparse.Namespace) -> "Plan":
        if arguments.nats_url and arguments.port:
            raise InvalidInput("--port is for a NATS of our own, so it cannot go with --nats-url")
        theirs = (
            None if arguments.port else arguments.nats_url or os.environ.get("REVERIE_NATS_URL")
        )
        port = None if theirs else arguments.port or 4222
        url = theirs or f"nats://{nats_server.HOST}:{port}"
        return cls(
            settings.data_dir(arguments.data_dir),
            port,
            url,
            arguments.http_port or settings.http_port(),
        )

    def check(self) -> list[str] | None:
        """The command that starts our NATS, once nothing is in the way."""
        if self.port:
            nats_server.check_free(self.port, "--port")
        nats_server.check_free(self.http_port, "--http-port")
        return nats_server.command(self.folder, self.port) if self.port else None

    @property
    def environment(self) -> dict[str, str]:
        """The URL may hold a password, which a command line would show to every user."""
        own = {"NATS_URL": self.url, "DATA_DIR": self.folder, "HTTP_PORT": self.http_port}
        return os.environ | {f"REVERIE_{name}": str(value) for name, value in own.items()}


def up(arguments: argparse.Namespace) -> None:
    plan = Plan.of(arguments)
    plan.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _make_private(plan.folder)
    with instance.claimed(plan.folder) as lock:
        server = plan.check()
        fetch_configured_model()
        if not arguments.detach:
            with Children(lock) as children:
                asyncio.run(until_signalled(_supervise(plan, server, children, lock)))
            return
    started = start_detached(plan)
    stop = "`reverie down`" + (" with this --data-dir" if arguments.data_dir else "")
    _print_welcome(plan, started.problems, stop)


def _make_private(folder: Path) -> None:
    """Only if it is empty and ours: a folder with other uses keeps its permissions."""
    found = folder.stat()
    personal = found.st_uid == os.geteuid() and not found.st_mode & stat.S_ISVTX
    if personal and not any(folder.iterdir()):
        folder.chmod(0o700)


def start_detached(plan: Plan) -> instance.Instance:
    """The folder's instance, once it is ready, whoever started it."""
    log = plan.folder / "reverie.log"
    with log.open("ab") as output:
        start = output.tell()
        child = subprocess.Popen(
            [*_REVERIE, "up", *(["--port", str(plan.port)] if plan.port else [])],
            env=plan.environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        while not ((found := instance.running(plan.folder)) and found.ready):
            if child.poll() is not None and found is None:
                lines = log.read_bytes()[start:].decode(errors="replace").splitlines()
                errors = [line[9:] for line in lines if line.startswith("reverie: ")]
                raise Unavailable(errors[0] if errors else f"Reverie did not start: see {log}")
            time.sleep(0.05)
    except KeyboardInterrupt:  # which a process in another session does not get
        child.terminate()
        child.wait()
        raise
    return found


async def join_or_start(chosen: str | None) -> str:
    """The URL of the data directory's instance, which is started if need be.

    If no directory was chosen, a Reverie on the default port, such as compose's, will do.
    """
    folder = settings.data_dir(chosen)
    found = instance.running(folder)
    if not (found or chosen or os.environ.get("REVERIE_DATA_DIR")):
        with suppress(Unavailable):
            async with open_bus(DEFAULT_URL) as bus:
                if (await service_status(bus, "recall")).problem != NOT_RUNNING:
                    return DEFAULT_URL
    if found is None or not found.ready:
        port, http_port = nats_server.free_port(4222), nats_server.free_port(settings.http_port())
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        plan = Plan(folder, port, f"nats://{nats_server.HOST}:{port}", http_port)
        found = await _in_daemon_thread(partial(start_detached, plan))
    return found.url


async def _in_daemon_thread(work: Callable[[], instance.Instance]) -> instance.Instance:
    """Unlike `to_thread`, this does not keep the process from ending while a model downloads."""
    outcome = Future[instance.Instance]()

    def run() -> None:
        outcome.set_running_or_notify_cancel()
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


def down(arguments: argparse.Namespace) -> None:
    folder = settings.data_dir(arguments.data_dir)
    if not (found := instance.running(folder)) or not found.pid:
        note(f"Reverie is not running in {folder}.")
        return
    with suppress(ProcessLookupError):
        os.kill(found.pid, signal.SIGTERM)
        os.kill(found.pid, signal.SIGCONT)  # in case Ctrl-Z suspended it
    while (still := instance.running(folder)) and still.pid == found.pid:
        time.sleep(0.05)
    note("Reverie has stopped.")


async def _supervise(
    plan: Plan, server: list[str] | None, children: Children, lock: IO[bytes]
) -> None:
    if server:
        children.start("nats", server, dict(os.environ))
    async with AsyncExitStack() as stack:
        while True:  # a large store takes the server a while to open
            try:
                bus = await stack.enter_async_context(open_bus(plan.url))
                break
            except Unavailable:
                if not server:
                    raise
                children.check_alive(f": see {plan.folder / 'nats.log'}")
                await asyncio.sleep(0.05)
        await streams.declare_streams(bus)
        for name in SERVICES:
            children.start(name, [*_REVERIE, "serve", name], plan.environment)
        problems = [found for name in SERVICES if (found := await _wait_for(bus, name, children))]
    instance.describe(lock, instance.Instance(os.getpid(), plan.url, True, problems))
    _print_welcome(plan, problems, stop="Ctrl-C")
    await children.keep_alive()


async def _wait_for(bus: Bus, name: str, children: Children) -> str | None:
    """Why the service cannot serve, or None once it is ready."""
    while not (status := await service_status(bus, name)).ready:
        children.check_alive()
        if status.problem not in ("starting", NOT_RUNNING, NOT_ANSWERING):
            return f"{name} cannot serve: {status.problem}"
        await asyncio.sleep(0.05)
    return None


def _print_welcome(plan: Plan, problems: list[str], stop: str) -> None:
    url = without_secrets(plan.url)
    if problems:
        for problem in problems:
            note(problem)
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
