"""Finding a nats-server that is new enough."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import platformdirs

from reverie.protocol.errors import Unavailable
from reverie_engine import settings
from reverie_engine.log.streams import OLDEST_SERVER

NAME = "nats-server"
_SYSTEM_FOLDER = "/usr/sbin"  # Debian's choice, which is not on an ordinary user's PATH


def find() -> str:
    """The path of the server that NATS_SERVER_BIN names, else of the first that will do."""
    name = settings.nats_server()
    folders = [*os.get_exec_path(), _SYSTEM_FOLDER, str(installed_path().parent)]
    if name:
        found = [shutil.which(name, path=os.pathsep.join(folders))]
        advice = "Unset NATS_SERVER_BIN and run `reverie install-nats`"
    else:
        found = [shutil.which(NAME, path=folder) for folder in folders]
        advice = "Run `reverie install-nats`"
    problems = []
    for path in dict.fromkeys(filter(None, found)):
        try:
            check(path)
        except Unavailable as error:
            problems.append(str(error))
        else:
            return path
    reason = "; ".join(problems) or f"{NAME} was not found"
    raise Unavailable(f"{reason}. {advice}, which downloads a suitable one for this user alone")


def check(path: str | Path) -> None:
    """Raises `Unavailable` unless the program runs here and is new enough."""
    try:
        done = subprocess.run([path, "--version"], capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(f"{path} does not run: {error}") from None
    version = re.search(rb"nats-server\D+(\d+)\.(\d+)", done.stdout)
    if not version:
        said = " ".join((done.stdout + done.stderr).decode(errors="replace").split())
        raise Unavailable(f"{path} does not give a nats-server's version: {said[:200]!r}")
    major, minor = int(version[1]), int(version[2])
    if (major, minor) < OLDEST_SERVER:
        raise Unavailable(
            f"{path} is version {major}.{minor}, which can lose acknowledged writes in a power "
            f"cut: Reverie needs {OLDEST_SERVER[0]}.{OLDEST_SERVER[1]} or later"
        )


def installed_path() -> Path:
    """Where `reverie install-nats` puts a server."""
    return platformdirs.user_cache_path("reverie") / "bin" / NAME
