"""How another program starts Reverie as this shell would, from an environment that has nothing.

Its configuration gets shown and shared, so secrets go into a file of their own that it only names.
"""

import argparse
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from reverie.environment import chosen_url
from reverie.protocol.decoding import decode
from reverie.protocol.errors import Unavailable
from reverie.protocol.ids import key_of
from reverie_engine import settings

_CARRIED = re.compile(
    r"REVERIE_\w+|HF_(?:HOME|HUB_CACHE|HUB_OFFLINE|ENDPOINT|TOKEN)|XDG_CACHE_HOME"
)
_SECRET = re.compile(r"\w+_(?:PASSWORD|TOKEN|API_KEY)")
_FILES = re.compile(r"REVERIE_(?:NATS_(?:CREDS|CA|CERT|KEY)|MODEL|RERANKER)|HF_H(?:OME|UB_CACHE)")


def command_for(name: str, arguments: argparse.Namespace) -> tuple[list[str], dict[str, str]]:
    """The command line and the variables, with every path in full."""
    from reverie_services.cli.local import binary

    whose = ["--agent", arguments.agent] if arguments.agent else ["--user", arguments.user]
    command = [sys.executable, "-P", "-m", "reverie_services", name, *whose]
    command += [word for agent in arguments.also for word in ("--also", agent)]
    variables = {
        key: value for key, value in os.environ.items() if value and _CARRIED.fullmatch(key)
    }
    for key in filter(_FILES.fullmatch, variables):
        if Path(variables[key]).exists():
            variables[key] = str(Path(variables[key]).absolute())
    folder = settings.data_dir(arguments.data_dir)
    if variables.pop("REVERIE_DATA_DIR", None) or arguments.data_dir or os.getenv("XDG_DATA_HOME"):
        command += ["--data-dir", str(folder)]
    if url := chosen_url(arguments.nats_url):
        variables["REVERIE_NATS_URL"] = url
    else:
        with suppress(Unavailable):  # it is needed only if no instance is running, and says so then
            variables["NATS_SERVER_BIN"] = str(Path(binary.find()).absolute())
    if secrets := {
        key: variables.pop(key) for key in list(variables) if _is_secret(key, variables[key])
    }:
        command += ["--secrets", str(_kept(secrets, folder, [*command, *variables.values()]))]
    return command, variables


def load_secrets(arguments: argparse.Namespace) -> None:
    if arguments.secrets:
        os.environ.update(decode(Path(arguments.secrets).read_bytes(), dict[str, str]))


def _is_secret(name: str, value: str) -> bool:
    in_url = name.endswith(("_URL", "_ENDPOINT")) and ("@" in value or "?" in value)
    return in_url or _SECRET.fullmatch(name) is not None


def _kept(secrets: dict[str, str], folder: Path, configuration: list[str]) -> Path:
    """One file for each configuration, so that printing another spoils none."""
    from reverie_engine.files import whole_file

    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / f"secrets-{key_of(msgspec.json.encode(configuration)).hex()[:8]}.json"
    with whole_file(str(path)) as file:
        file.write(msgspec.json.encode(secrets))
    return path
