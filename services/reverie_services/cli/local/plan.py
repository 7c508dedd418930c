"""Where an instance keeps its data, and where it listens."""

import argparse
import os
from pathlib import Path

from msgspec import Struct

from reverie.environment import chosen_url
from reverie.protocol.errors import InvalidInput
from reverie_engine import settings
from reverie_services.cli.local import nats_server


class Plan(Struct):
    folder: Path
    port: int | None  # of our own NATS
    url: str
    http_port: int

    @classmethod
    def of(cls, arguments: argparse.Namespace) -> "Plan":
        if arguments.nats_url and arguments.port:
            raise InvalidInput("--port is for a NATS of our own, so it cannot go with --nats-url")
        theirs = None if arguments.port else chosen_url(arguments.nats_url)
        port = None if theirs else arguments.port or 4222
        url = theirs or f"nats://{nats_server.HOST}:{port}"
        http_port = arguments.http_port or settings.http_port()
        return cls(settings.data_dir(arguments.data_dir), port, url, http_port)

    def check(self) -> nats_server.Launch | None:
        """How to start our NATS, once nothing is in the way."""
        if self.port:
            nats_server.check_free(self.port, "--port")
        nats_server.check_free(self.http_port, "--http-port")
        return nats_server.launch(self.folder, self.port) if self.port else None

    @property
    def environment(self) -> dict[str, str]:
        """The URL may hold a password, which a command line would show to every user."""
        own = {"NATS_URL": self.url, "DATA_DIR": self.folder, "HTTP_PORT": self.http_port}
        return os.environ | {f"REVERIE_{name}": str(value) for name, value in own.items()}
