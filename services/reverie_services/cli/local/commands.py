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
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from reverie.environment import DEFAULT_URL
from reverie.protocol.admin import NOT_RUNNING
from reverie.protocol.errors import Unavailable
from reverie_engine import settings
from reverie_engine.embedding.sources import fetch_configured_model
from reverie_engine.log.bus import open_bus
from reverie_engine.serving.status import service_status
from reverie_services.cli.output import note

if sys.platform == "win32":
    raise Unavailable("on Windows, run Reverie with `docker compose up`, or under WSL")

from reverie_services.cli.local import instance, logs, nats_server
from reverie_services.cli.local.plan import Plan
from reverie_services.cli.local.supervisor import REVERIE, Supervisor, print_welcome


def up(arguments: argparse.Namespace) -> None:
    plan = Plan.of(arguments)
    plan.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _make_private(plan.folder)
    with instance.claimed(plan.folder) as lock, ExitStack() as stack:
        if arguments.detached:
            stack.enter_context(logs.stderr_to(plan.folder / "reverie.log"))
        server = plan.check()
        fetch_configured_model()
        if not arguments.detach:
            Supervisor(plan, lock).run(server)
            return
    started = start_detached(plan)
    stop = "`reverie down`" + (" with this --data-dir" if arguments.data_dir else "")
    print_welcome(plan, started.problems, stop)


def _make_private(folder: Path) -> None:
    """Only if it is empty and ours: a folder with other uses keeps its permissions."""
    found = folder.stat()
    personal = found.st_uid == os.geteuid() and not found.st_mode & stat.S_ISVTX
    if personal and not any(folder.iterdir()):
        folder.chmod(0o700)


def start_detached(plan: Plan) -> instance.Instance:
    """The folder's instance, once it is ready, whoever started it."""
    # Not a file, which on a full disk could not tell us why the start failed.
    said: list[str] = []
    with logs.piped(said.append) as pipe:
        found = _wait_for_instance(plan, pipe)
    if found:
        return found
    errors = [line.removeprefix("reverie: ") for line in said if line.startswith("reverie: ")]
    if errors:
        raise Unavailable(errors[0])
    last_words = f" ({said[-1]})" if said else ""
    raise Unavailable(f"Reverie did not start{last_words}: see {plan.folder / 'reverie.log'}")


def _wait_for_instance(plan: Plan, stderr: int) -> instance.Instance | None:
    """Starts an instance in a session of its own. None if that ends, and no other is running."""
    child = subprocess.Popen(
        [*REVERIE, "up", "--detached", *(["--port", str(plan.port)] if plan.port else [])],
        env=plan.environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=stderr,
        start_new_session=True,
    )
    try:
        while not ((found := instance.running(plan.folder)) and found.ready):
            if child.poll() is not None and found is None:
                return None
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
    if not (found or chosen or settings.chosen_data_dir()):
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
