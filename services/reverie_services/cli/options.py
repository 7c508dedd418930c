"""What commands share: how they are declared, their common options, and times on a command line."""

import argparse
import pkgutil
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any, TypeAlias

from reverie import Client, InvalidInput, connect
from reverie.environment import DEFAULT_URL
from reverie.protocol import times
from reverie.protocol.ids import agent_for

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


class _Once(argparse.Action):
    """Stores a value, and refuses a second, which argparse would let replace the first."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        arguments: argparse.Namespace,
        value: object,
        flag: str | None = None,
    ) -> None:
        given = vars(arguments).setdefault("_given", set())
        if self.dest in given and flag:
            advice = ". To search several agents, use --also" if flag == "--agent" else ""
            raise InvalidInput(f"{flag} is given twice, and takes one value{advice}")
        given.add(self.dest)
        setattr(arguments, self.dest, value)


class Flag(argparse.BooleanOptionalAction):
    """`--name` or `--no-name`, and not both."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        arguments: argparse.Namespace,
        value: str | Sequence[Any] | None,
        flag: str | None = None,
    ) -> None:
        before = getattr(arguments, self.dest)
        super().__call__(parser, arguments, value, flag)
        if before not in (None, getattr(arguments, self.dest)):
            raise InvalidInput(f"{self.option_strings[0]} is given twice, both on and off")


def add_command(
    commands: Commands,
    name: str,
    summary: str,
    run: str | Callable[[argparse.Namespace], object],
    *,
    prints: bool = True,
    aliases: tuple[str, ...] = (),
) -> argparse.ArgumentParser:
    """A new command. `run`, a function or its name here, gives or awaits the exit status."""
    parser = commands.add_parser(
        name, help=summary, description=summary, aliases=aliases, allow_abbrev=False
    )
    parser.register("action", None, _Once)
    parser.set_defaults(run=partial(_load_and_run, run) if isinstance(run, str) else run)
    parser.add_argument(
        "--nats-url", metavar="URL", help=f"default: REVERIE_NATS_URL, else {DEFAULT_URL}"
    )
    if prints:
        parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def _load_and_run(name: str, arguments: argparse.Namespace) -> object:
    return pkgutil.resolve_name(f"{__package__}.{name}")(arguments)


def add_group(commands: Commands, name: str, summary: str) -> Commands:
    parser = commands.add_parser(name, help=summary, description=summary)
    return parser.add_subparsers(required=True, metavar="COMMAND")


def add_agent(
    parser: argparse.ArgumentParser, *, required: bool = True, or_file: bool = False
) -> None:
    group = parser.add_mutually_exclusive_group(required=required)
    group.add_argument("--agent", help="whose memory")
    group.add_argument("--user", help="any name, such as an e-mail address, in place of an agent")
    if or_file:
        group.add_argument("--file", metavar="F.hrm", help="read a replayed file, with no server")


def chosen_agent(arguments: argparse.Namespace) -> str | None:
    agent, user = getattr(arguments, "agent", None), getattr(arguments, "user", None)
    return None if agent is None and user is None else agent_for(agent, user)


def client_for(arguments: argparse.Namespace) -> AbstractAsyncContextManager[Client]:
    agent, user = getattr(arguments, "agent", None), getattr(arguments, "user", None)
    return connect(arguments.nats_url, agent=agent, user=user)


def time_text(text: str) -> str:
    """The time as the API takes it: `2d` becomes the moment two days ago."""
    seconds = times.duration(text)
    if seconds is None or seconds * times.SECOND > times.now():
        return text
    return times.format_time(times.now() - round(seconds * times.SECOND))
