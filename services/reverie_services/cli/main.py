"""The entry point: parses the command line, runs one command, and turns errors into exits."""

import argparse
import asyncio
import gc
import inspect
import os
import sys

from reverie.protocol.errors import InvalidInput, ReverieError
from reverie_engine.text.quoting import printable
from reverie_services.cli import commands


def build_parser(*, for_hook: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="reverie", description="Long-term memory for AI agents.", allow_abbrev=False
    )
    listed = parser.add_subparsers(required=True, metavar="COMMAND")
    if for_hook:  # which runs before each prompt, and has no time for the others
        commands.add_integrations(listed)
        return parser
    from reverie_services.cli import verbs

    commands.add_running(listed)
    verbs.register(listed)
    commands.add_files(listed)
    commands.add_events(listed)
    commands.add_substrate(listed)
    commands.add_evaluations(listed)
    commands.add_integrations(listed)
    return parser


def main() -> None:
    is_hook = sys.argv[1:2] == ["hook"]
    try:
        arguments = build_parser(for_hook=is_hook).parse_args()
        outcome = arguments.run(arguments)
        status = asyncio.run(outcome) if inspect.iscoroutine(outcome) else outcome
        sys.stdout.flush()
    except BrokenPipeError:  # as in `reverie export | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    except (ReverieError, OSError) as error:
        print(f"reverie: {printable(str(error))}", file=sys.stderr)
        status = 2 if isinstance(error, InvalidInput) else 1
    except KeyboardInterrupt:
        status = 130
    except SystemExit as refusal:  # argparse's
        status = refusal.code
    gc.freeze()  # or leaving would look through every object once more
    sys.exit(1 if is_hook and status == 2 else status)  # 2 would block the user's prompt
