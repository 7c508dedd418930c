"""The command itself: each file is read, sent or only counted, and reported."""

import argparse
import asyncio
import io
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import msgspec

from reverie import Client
from reverie.client import chats
from reverie.protocol.errors import InvalidInput, Unavailable
from reverie.protocol.row_ids import Fields
from reverie_engine.importing import SAMPLE
from reverie_engine.importing.formats import EDITED, NAMES, Source
from reverie_engine.importing.reader import EventReader, ReadyEvent
from reverie_engine.importing.rows import BadRow
from reverie_engine.text.quoting import json_text
from reverie_services.cli.importing.files import STDIN, File, files_named
from reverie_services.cli.importing.notebook import Notebook
from reverie_services.cli.importing.uploading import ImportReport, Upload
from reverie_services.cli.options import chosen_agent, client_for
from reverie_services.cli.output import note, print_table
from reverie_services.cli.undoing import tell_undo

_ERRORS_PRINTED = 20
_PREVIEWED = 5
_SWITCH_SECONDS = 0.0005  # or the thread that reads keeps each request waiting for the GIL


async def run(arguments: argparse.Namespace) -> int:
    if arguments.format not in (None, *NAMES):
        raise InvalidInput(f"--format is one of {', '.join(NAMES)}")
    if not (arguments.dry_run or chosen_agent(arguments)):
        raise InvalidInput("give --agent or --user")
    job = _Import(arguments)
    report = job.report
    if arguments.dry_run:
        job.count()
        _print_notes(report)
        _print_preview(report, as_json=arguments.json)
        return 1 if report.failed else 0
    sys.setswitchinterval(_SWITCH_SECONDS)
    async with client_for(arguments) as client:
        before = (await client.stats()).seq
        try:
            await job.send(client)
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
    print(json_text(report) if arguments.json else _summary(report, client.user or client.agent_id))
    return 1 if report.failed else 0


class _Import:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments, self._left_out = arguments, Counter[str]()
        self._names: list[str] = [str(SAMPLE)] * arguments.sample + arguments.files or [STDIN]
        self._files = files_named(self._names, self._left_out)
        self.report = ImportReport(formats=Counter(), left_out=self._left_out)

    def count(self) -> None:
        report = self.report
        for file in self._files:
            with file.open() as opened:
                for row in self._rows(self._source(file, opened), chats.name_of):
                    if isinstance(row, BadRow):
                        report.fail(_shown(file), [row])
                        continue
                    report.imported += 1
                    if len(report.preview) < _PREVIEWED:
                        report.preview.append(msgspec.Raw(row.data))

    async def send(self, client: Client) -> None:
        loop = asyncio.get_running_loop()

        def name_chat(opening: list[Fields]) -> str:
            naming = asyncio.run_coroutine_threadsafe(chats.conversation_of(client, opening), loop)
            return naming.result(client.timeout)

        notebook = Notebook([Path(name).resolve() for name in self._names if name != STDIN])
        with closing(Upload(client, self.report)) as upload:
            for file in self._files:
                with file.open() as opened:
                    source = self._source(file, opened)
                    rows = self._rows(source, name_chat)
                    first = await asyncio.to_thread(list, itertools.islice(rows, 1))
                    rows = itertools.chain(first, rows)
                    if source.format in EDITED and (place := file.place()):
                        self._add_notes(notebook, file, place, await asyncio.to_thread(list, rows))
                    else:
                        await upload.send(_shown(file), rows, opened)
            if not notebook.is_empty:
                changes = await notebook.changes(client)
                self.report.duplicates += changes.unchanged
                for name, events in changes.events.items():
                    await upload.send(name, iter(events))
                self.report.revised, self.report.forgotten = changes.revised, changes.forgotten
            await upload.finish()

    def _add_notes(
        self, notebook: Notebook, file: File, place: Path, rows: list[ReadyEvent | BadRow]
    ) -> None:
        bad = [row for row in rows if isinstance(row, BadRow)]
        self.report.fail(file.name, bad)
        notebook.add(place, [row for row in rows if isinstance(row, ReadyEvent)], whole=not bad)

    def _source(self, file: File, opened: io.BufferedReader) -> Source:
        arguments = self._arguments
        return Source(opened, file.path, encoding=arguments.encoding, format=arguments.format)

    def _rows(
        self, source: Source, name_chat: Callable[[list[Fields]], str]
    ) -> Iterator[ReadyEvent | BadRow]:
        """The file's events, after which the report has what else was found."""
        reader = EventReader(source, date_order=self._arguments.date_order, name_chat=name_chat)
        yield from reader
        self._left_out.update(reader.left_out)
        self.report.ignored += [name for name in reader.ignored if name not in self.report.ignored]
        if source.format:
            self.report.formats[source.format] += 1


def _shown(file: File) -> str:
    return "<stdin>" if file.name == STDIN else file.name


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
    if report.left_out:
        note(f"Left out: {'; '.join(f'{what} ({n:,})' for what, n in report.left_out.items())}")


def _print_preview(report: ImportReport, *, as_json: bool) -> None:
    if as_json:
        print(json_text(report))
        return
    formats = (name if n == 1 else f"{name} ({n:,} files)" for name, n in report.formats.items())
    print(f"Format: {', '.join(formats) or 'none'}")
    print(f"{_rows(report.imported)} to import, and {report.failed:,} bad. Nothing was stored.")
    rows = [
        (row.get("ts"), row.get("source"), row.get("content", row["kind"])[:200])
        for row in map(msgspec.json.decode, report.preview)
    ]
    if rows:
        print_table(("ts", "source", "content"), rows)


def _summary(report: ImportReport, agent: str | None) -> str:
    added = report.imported - report.revised - report.forgotten
    counts = {
        "revised": report.revised,
        "forgotten, as gone from the files": report.forgotten,
        "already there": report.duplicates,
        "failed": report.failed,
    }
    others = [f"{count:,} {what}" for what, count in counts.items() if count]
    return "; ".join([f"Imported {_rows(added)} into {agent}", *others]) + "."


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
