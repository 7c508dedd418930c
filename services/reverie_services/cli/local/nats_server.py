"""Finding and configuring a nats-server for this machine alone."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

from reverie.errors import InvalidInput, Unavailable
from reverie.log import subjects

HOST = "127.0.0.1"


def command(folder: Path, port: int) -> list[str]:
    binary = _binary()
    printed = subprocess.run([binary, "--version"], capture_output=True, text=True).stdout
    found = re.search(r"(\d+)\.(\d+)", printed)
    version = (int(found[1]), int(found[2])) if found else (0, 0)
    if version < (2, 9):
        raise Unavailable(f"{binary} is not a nats-server of version 2.9 or later")
    # A PubAck is an fsync only with this setting, which 2.9 does not know.
    sync = "sync_interval: always" if version >= (2, 10) else ""
    mapping = f'"{subjects.KANNAKA_ORDER}": "{subjects.KANNAKA_ORDER_MAPPED}"'
    config = folder / "nats.conf"
    config.write_text(f"jetstream {{ {sync} }}\nmappings {{ {mapping} }}\n")
    # Paths go on the command line, where no character in them has a meaning.
    places = ["--store_dir", str(folder / "nats"), "--log", str(folder / "nats.log")]
    return [binary, "--config", str(config), "--addr", HOST, "--port", str(port), *places]


def check_free(port: int, option: str) -> None:
    if not 0 < port < 65536:
        raise InvalidInput(f"{option}: {port} is not a port")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        advice = f"Choose another with {option}"
        if option == "--port":
            advice += ", or use a NATS that runs there with --nats-url"
        reason = os.strerror(error.errno or 0).lower()
        raise Unavailable(f"cannot listen on port {port}: {reason}. {advice}") from None


def free_port(wish: int) -> int:
    try:
        probe = socket.create_server((HOST, wish))
    except OSError:
        probe = socket.create_server((HOST, 0))
    with probe:
        return int(probe.getsockname()[1])


def _binary() -> str:
    # Debian puts it in /usr/sbin, which is not on an ordinary user's PATH.
    path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
    if found := shutil.which(os.environ.get("NATS_SERVER_BIN") or "nats-server", path=path):
        return found
    raise Unavailable(
        "nats-server was not found. Install it with `apt-get install nats-server` or "
        "`brew install nats-server`, or set NATS_SERVER_BIN"
    )
