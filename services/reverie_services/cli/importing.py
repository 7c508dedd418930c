"""`reverie import`."""

import argparse
import io
import sys
from pathlib import Path

from reverie.protocol.errors import InvalidInput, Unavailable
from reverie_engine.importing import SAMPLE
from reverie_engine.importing.reader import EventReader
from reverie_engine.text.quoting import json_text
from reverie_services.cli.options import client_for
from reverie_services.cli.output import note
from reverie_services.cli.undoing import tell_undo
from reverie_services.cli.uploading import ImportReport, Upload

_ERRORS_PRINTED = 20


async def run(arguments: argparse.Namespace) -> int:
    names = _file_names(arguments)
    report = ImportReport()
    async with client_for(arguments) as client:
        before = (await client.stats()).seq
        try:
            for name in names:
                with _open(name) as file:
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
            if report.imported:
                tell_undo(arguments, before)
    print(json_text(report) if arguments.json else _summary(report, client.agent_id))
    return 1 if report.failed else 0


def _file_names(arguments: argparse.Namespace) -> list[str]:
    """Checked before anything is sent, so that a mistyped name does not leave half an import."""
    names: list[str] = [str(SAMPLE)] * arguments.sample + arguments.files or ["-"]
    for name in names:
        if name == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise InvalidInput("name a file, pipe one in, or try --sample")
        elif not Path(name).exists() or Path(name).is_dir():
            problem = "it is a folder" if Path(name).is_dir() else "there is no such file"
            raise InvalidInput(f"cannot read {name}: {problem}")
    return names


def _open(name: str) -> io.BufferedReader:
    return open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-")


def _print_notes(report: ImportReport) -> None:
    for error in report.errors[:_ERRORS_PRINTED]:
        note(f"{error.file}, line {error.line}: {error.reason}")
    if report.failed > _ERRORS_PRINTED:
        note(f"... and {report.failed - _ERRORS_PRINTED:,} more bad rows")
    if report.unembedded:
        count = f"{report.unembedded:,} of the agent's texts"
        note(f"The model refused {count}, which match by keyword only. Recall's log names them.")
    if report.duplicates and not report.imported:
        note("A row goes in only once. If it was forgotten since, see `unforget` and `rollback`.")
    if report.ignored:
        note(f"Ignored, as no event has such a field: {', '.join(report.ignored)}")


def _summary(report: ImportReport, agent: str | None) -> str:
    parts = [f"Imported {report.imported:,} row{'s' * (report.imported != 1)} into {agent}"]
    if report.duplicates:
        parts.append(f"{report.duplicates:,} already there")
    if report.failed:
        parts.append(f"{report.failed:,} failed")
    return "; ".join(parts) + "."
