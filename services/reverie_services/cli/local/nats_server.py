"""Configuring a nats-server for this machine alone."""

import os
import socket
from pathlib import Path

from msgspec import Struct

from reverie.protocol.errors import InvalidInput, Unavailable
from reverie_engine import settings
from reverie_services.cli.local import binary

HOST = "127.0.0.1"
CONFIG = Path(__file__).with_name("nats.conf")
# The server's own default is 75% of the space that is free as it starts. 2.10 counts what it has
# already stored against that, and so refuses every write after a restart on a half-full disk.
NO_LIMIT = 1 << 60
READ_ONLY = 1  # as a limit: with 0, 2.10 does not open its streams


class Launch(Struct):
    command: list[str]
    store: Path
    limit: int

    def environment(self, read_only: bool = False) -> dict[str, str]:
        return os.environ | {"MAX_FILE_STORE": str(READ_ONLY if read_only else self.limit)}


def launch(folder: Path, port: int) -> Launch:
    store = folder / "nats"
    # Paths go on the command line, where no character in them has a meaning.
    places = ["--config", str(CONFIG), "--store_dir", str(store)]
    command = [binary.find(), *places, "--addr", HOST, "--port", str(port)]
    return Launch(command, store, _store_limit())


def _store_limit() -> int:
    limit = settings.store_limit()
    if limit is None:
        return NO_LIMIT
    if limit < 1_000_000:
        raise InvalidInput("REVERIE_STORE_LIMIT is less than 1MB. Give a size such as 20GB")
    return min(limit, NO_LIMIT)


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
