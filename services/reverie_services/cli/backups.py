"""`reverie backup` and `reverie restore`."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path
from typing import IO

from reverie.protocol.errors import InvalidInput
from reverie_engine.files import whole_file
from reverie_engine.log.bus import open_bus
from reverie_engine.storage.backup import saving
from reverie_engine.storage.backup.restoring import restore as restore_server
from reverie_services.cli.output import print_result
from reverie_services.cli.progress import bar


async def back_up(arguments: argparse.Namespace) -> None:
    if arguments.file == "-":
        await _back_up_to_pipe(arguments)
        return
    with whole_file(arguments.file) as file:
        positions = await _back_up_to(file, arguments)
    result = {"file": arguments.file, "streams": positions}
    print_result(arguments, result, ("stream", "last sequence"), positions.items())


async def _back_up_to_pipe(arguments: argparse.Namespace) -> None:
    """The pipe gets a checked backup once NATS is done with, so its reader can take any time."""
    # The temporary file is private and has no name, so not even a kill leaves it behind.
    with whole_file("-") as pipe, tempfile.TemporaryFile() as file:
        await _back_up_to(file, arguments)
        file.seek(0)
        shutil.copyfileobj(file, pipe)


async def _back_up_to(file: IO[bytes], arguments: argparse.Namespace) -> dict[str, int]:
    async with open_bus(arguments.nats_url) as bus:
        with bar("backup", None, "B") as shown:
            return await saving.back_up(bus, file, shown.update)


async def restore(arguments: argparse.Namespace) -> None:
    with _open_source(arguments.file) as source:
        async with open_bus(arguments.nats_url) as bus:
            with bar("restore", None, "B") as shown:
                restored = await restore_server(bus, source, shown.update)
    positions, replicas = restored.positions, restored.replicas
    result = {"file": arguments.file, "streams": positions, "replicas": replicas}
    rows = [(name, seq, replicas) for name, seq in positions.items()]
    print_result(arguments, result, ("stream", "last sequence", "replicas"), rows)


def _open_source(name: str) -> IO[bytes]:
    if name != "-":
        return Path(name).open("rb")
    if sys.stdin.isatty():
        raise InvalidInput("this reads binary data: name a file, or redirect the input")
    return open(sys.stdin.fileno(), "rb", closefd=False)
