"""Real NATS servers and real Reverie processes for the tests."""

import asyncio
import os
import random
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import asynccontextmanager, suppress
from functools import cache
from importlib import import_module

import pytest

from reverie import Damaged
from reverie.protocol import subjects
from reverie_engine import settings
from reverie_engine.log import streams, tail
from reverie_engine.log.bus import open_bus
from reverie_engine.serving.status import service_status
from reverie_engine.storage import hrm_file, snapshots
from reverie_services.cli.local import binary

REVERIE = [sys.executable, "-m", "reverie_services"]
MAPPING = f'mappings {{ "{subjects.KANNAKA_ORDER}": "{subjects.KANNAKA_ORDER_MAPPED}" }}\n'
CLEAN = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("VIRTUAL_ENV", "PYTHON", "REVERIE"))
}


def run_cleanly(*command, cwd, env=CLEAN):
    """The output of a command that knows nothing of the tests' own environment."""
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def free_port():
    """From below the range of outgoing connections, one of which could take it before we do."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(10_000, 32_000)))
            return probe.getsockname()[1]


@cache
def nats_binary():
    return settings.nats_server() or binary.find()


@cache
def server_version():
    printed = subprocess.run([nats_binary(), "-v"], capture_output=True, text=True).stdout
    return tuple(map(int, re.search(r"(\d+)\.(\d+)", printed).groups()))


def lacking(what):
    """Skips the test, unless `.ci/run` has installed everything."""
    assert not os.environ.get("ALL_TOOLS_INSTALLED"), f"{what} is not installed"
    pytest.skip(f"{what} is not installed")


def needs(program):
    """The program's path."""
    return shutil.which(program) or lacking(program)


def succeeds(*command):
    try:
        return subprocess.run(command, capture_output=True, timeout=30).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def compose_command():
    found = (
        one for one in (["docker", "compose"], ["docker-compose"]) if succeeds(*one, "version")
    )
    return next(found, None) or lacking("Docker Compose")


@cache
def docker_answers():
    """Whether an engine can run a server for a test, which takes its default network."""
    return "NATS_SERVER_BIN" not in os.environ and succeeds(
        "docker", "network", "inspect", "bridge"
    )


class Killable:
    """A subclass's `start` sets `process`. As a context, it is killed at the end."""

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class LocalNats(Killable):
    """A nats-server process that can be killed, and started again on the same port and store."""

    output = subprocess.DEVNULL
    environment = None

    def __init__(self, folder, settings="", jetstream=""):
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.store = folder / "store"
        self.config = folder / "nats.conf"
        self.config.write_text(
            f'listen: "127.0.0.1:{self.port}"\n'
            f'jetstream {{ store_dir: "{self.store}"\n{jetstream} }}\n' + MAPPING + settings
        )

    def start(self):
        self.process = subprocess.Popen(
            [nats_binary(), "-c", self.config], stderr=self.output, env=self.environment
        )
        while self.process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return self
            time.sleep(0.01)
        raise RuntimeError("nats-server did not start")


async def eventually(check, timeout=30):
    """The first true result of an async check."""
    async with asyncio.timeout(timeout):
        while not (result := await check()):
            await asyncio.sleep(0.02)
    return result


async def wait_until_ready(url, *names, alive=lambda: None):
    async def ready():
        alive()
        return all([(await service_status(bus, name)).ready for name in names])

    async with open_bus(url) as bus:
        await eventually(ready, timeout=120)


@asynccontextmanager
async def services(url, *names, ready=True):
    """Runs services in this process, each on its own connection."""

    async def serve(name):
        async with open_bus(url) as bus:
            await import_module(f"reverie_services.{name}.service").run(bus)

    tasks = [asyncio.create_task(serve(name)) for name in names]

    def raise_failures():
        for task in tasks:
            if task.done():
                task.result()

    try:
        if ready:
            await wait_until_ready(url, *names, alive=raise_failures)
        yield
        raise_failures()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def cli(url, *arguments, stdin=b"", env=None, check=True):
    """The finished `reverie` process, with its output as text."""
    command = [*REVERIE, *map(str, arguments)]
    environment = os.environ | {"REVERIE_NATS_URL": url} | (env or {})
    done = await asyncio.to_thread(
        subprocess.run, command, input=stdin, capture_output=True, env=environment
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == 0 or not check, done.stderr
    return done


async def everything_stored(bus, store):
    """Every message, every snapshot's columns and every file, as one byte string."""
    parts = [path.read_bytes() for path in store.rglob("*") if path.is_file()]
    for stream in streams.SUBJECTS:
        await tail.read(bus, stream, lambda messages: parts.extend(m.data for m in messages))
    for own in (await snapshots.listed(bus)).values():
        for stored in own:
            with suppress(Damaged):
                await snapshots.load(bus, stored.manifest, decoder := hrm_file.HrmDecoder())
                parts += [column.values.tobytes() for _, column in decoder.hrm.columns()]
    return b"".join(parts)


@asynccontextmanager
async def up(folder, env=None):
    """The URL of a `reverie up --detach` with its data in the folder, and what it printed."""
    port = free_port()
    url = f"nats://127.0.0.1:{port}"
    options = ["--data-dir", folder, "--port", port, "--http-port", free_port()]
    try:
        done = await cli(url, "up", "--detach", *options, env=env)
        yield url, done.stdout + done.stderr
    finally:
        await cli(url, "down", "--data-dir", folder)


def children_of(pid):
    listed = subprocess.run(["ps", "-Awwo", "pid=,ppid=,args="], capture_output=True, text=True)
    rows = [line.split(None, 2) for line in listed.stdout.splitlines()]
    return {int(child): command for child, parent, command in rows if int(parent) == pid}
