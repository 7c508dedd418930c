"""`reverie import`. Every command loads this module, so the rest is loaded only when it runs."""

import argparse
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from reverie.protocol.errors import InvalidInput, Unavailable
from reverie_services.cli.options import Commands, add_agent, add_command, client_for
from reverie_services.cli.output import note, print_json

if TYPE_CHECKING:
    from reverie_services.cli.uploading import ImportReport

_ERRORS_PRINTED = 20


def register(commands: Commands) -> None:
    summary = "Load memories from JSON Lines, JSON, CSV or .hrm files"
    parser = add_command(commands, "import", summary, run)
    add_agent(parser)
    parser.add_argument("files", nargs="*", metavar="FILE", help="- or none for standard input")
    parser.add_argument("--sample", action="store_true", help="load six months of Ada's memories")
    parser.add_argument("--encoding", metavar="NAME", help="such as cp1252; default UTF-8")
    parser.add_argument("--date-order", choices=("dmy", "mdy"), help="how to read 01/02/2026")


async def run(arguments: argparse.Namespace) -> int:
    from reverie_engine.importing.reader import EventReader
    from reverie_services.cli.uploading import ImportReport, Upload

    names = _file_names(arguments)
    report = ImportReport()
    async with client_for(arguments) as client:
        try:
            for name in names:
                with _opened(name) as file:
                    reader = EventReader(
                        file, encoding=arguments.encoding, date_order=arguments.date_order
                    )
                    shown = "<stdin>" if name == "-" else name
                    await Upload(client, shown, file, report).run(iter(reader))
                report.ignored += [field for field in reader.ignored if field not in report.ignored]
        except Unavailable as error:
            if not report.imported + report.duplicates:
                raise
            raise Unavailable(
                f"{error}. {report.imported + report.duplicates:,} rows are stored so far. "
                "Run the same import again to finish: it adds nothing twice"
            ) from None
        finally:
            _print_notes(report)
    if arguments.json:
        print_json(report)
    else:
        print(_summary(report, client.agent_id))
    return 1 if report.failed else 0


def _file_names(arguments: argparse.Namespace) -> list[str]:
    """Checked before anything is sent, so that a mistyped name does not leave half an import."""
    from reverie_engine.importing import SAMPLE

    names: list[str] = [str(SAMPLE)] * arguments.sample + arguments.files or ["-"]
    for name in names:
        if name == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise InvalidInput("name a file, pipe one in, or try --sample")
        elif not Path(name).exists() or Path(name).is_dir():
            problem = "it is a folder" if Path(name).is_dir() else "there is no such file"
            raise InvalidInput(f"cannot read {name}: {problem}")
    return names


@contextmanager
def _opened(name: str) -> Iterator[io.BufferedReader]:
    with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as file:
        yield file


def _print_notes(report: "ImportReport") -> None:
    for error in report.errors[:_ERRORS_PRINTED]:
        note(f"{error.file}, line {error.line}: {error.reason}")
    if report.failed > _ERRORS_PRINTED:
        note(f"... and {report.failed - _ERRORS_PRINTED:,} more bad rows")
    if report.unembedded:
        count = f"{report.unembedded:,} of the agent's texts"
        note(f"The model refused {count}, which match by keyword only. Recall's log names them.")
    if report.ignored:
        note(f"Ignored, as no event has such a field: {', '.join(report.ignored)}")


def _summary(report: "ImportReport", agent: str | None) -> str:
    parts = [f"Imported {report.imported:,} row{'s' * (report.imported != 1)} into {agent}"]
    if report.duplicates:
        parts.append(f"{report.duplicates:,} already there")
    if report.failed:
        parts.append(f"{report.failed:,} failed")
    return "; ".join(parts) + "."
