"""`reverie backup` and `reverie restore`."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path
from typing import IO

from reverie.log import backup
from reverie.log.bus import open_bus
from reverie_services.cli.files import whole_file
from reverie_services.cli.output import print_json, print_table
from reverie_services.cli.progress import bar


async def back_up(arguments: argparse.Namespace) -> None:
    async with open_bus(arguments.nats_url) as bus:
        with whole_file(arguments.file) as file, bar("backup", None, "B") as shown:
            positions = await backup.back_up(bus, file, shown.update)
            if arguments.file == "-":
                return
            backup.verify(file)
    _print_positions(arguments, positions)


async def restore(arguments: argparse.Namespace) -> None:
    with _seekable(arguments.file) as file, bar("restore", None, "B") as shown:
        async with open_bus(arguments.nats_url) as bus:
            positions = await backup.restore(bus, file, shown.update)
    _print_positions(arguments, positions)


def _seekable(name: str) -> IO[bytes]:
    """A backup is read twice: to verify it, and to send it."""
    if name != "-":
        return Path(name).open("rb")
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(sys.stdin.buffer, copy)
    return copy


def _print_positions(arguments: argparse.Namespace, positions: dict[str, int]) -> None:
    if arguments.json:
        print_json({"file": arguments.file, "streams": positions})
    else:
        print_table(("stream", "last sequence"), positions.items())
