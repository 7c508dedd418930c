"""The options of `up`, `down` and `install-nats`."""

import argparse

from reverie_services.cli.options import Commands, add_command, deferred


def register(commands: Commands) -> None:
    summary = "Run a local NATS and every service; with --nats-url, only the services"
    up = add_command(commands, "up", summary, deferred("local.commands", "up"), prints=False)
    up.add_argument("--port", type=int, help="for NATS; default 4222")
    up.add_argument("--http-port", type=int, help="default: REVERIE_HTTP_PORT, else 8420")
    up.add_argument("--detach", action="store_true", help="return once ready, and keep running")
    # What --detach starts: the output goes to reverie.log.
    up.add_argument("--detached", action="store_true", help=argparse.SUPPRESS)
    summary = "Stop what `up` started"
    down = add_command(commands, "down", summary, deferred("local.commands", "down"), prints=False)
    for parser in (up, down):
        parser.add_argument(
            "--data-dir", metavar="D", help="default: REVERIE_DATA_DIR, else your data directory"
        )
    summary = "Download a nats-server for `up`, unless one is here, and print its path"
    install = deferred("local.installing", "install")
    add_command(commands, "install-nats", summary, install, prints=False)
