"""Printing for people and for programs. Users' text never reaches a terminal as control codes."""

import shutil
import sys
import textwrap
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from reverie_engine.text.quoting import json_text, printable


def print_json(value: object) -> None:
    print(json_text(value))


def print_result(
    arguments: Namespace, result: object, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """The result as JSON if that was asked for, and else the table."""
    if arguments.json:
        print_json(result)
    else:
        print_table(header, rows)


def note(text: str) -> None:
    """Tells the person something that is not part of the result."""
    print(printable(text), file=sys.stderr)


def cell(value: object) -> str:
    match value:
        case None:
            return "-"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M}"
        case float():
            return f"{value:.3f}"
        case dict() | list():
            return json_text(value)
        case _:
            return printable(str(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns. On a terminal the last one wraps; in a pipe each row is one line."""
    lines = [[name.upper() for name in header], *([cell(value) for value in row] for row in rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header) - 1)]
    for *fixed, last in lines:
        lead = "".join(text.ljust(width + 2) for text, width in zip(fixed, widths, strict=True))
        room = shutil.get_terminal_size().columns - len(lead)
        wrapped = textwrap.wrap(last, room) if sys.stdout.isatty() and room >= 30 else [last]
        print((lead + ("\n" + " " * len(lead)).join(wrapped)).rstrip())


def print_fields(fields: Mapping[str, object]) -> None:
    width = max(map(len, fields), default=0)
    for name, value in fields.items():
        text = value.isoformat() if isinstance(value, datetime) else cell(value)
        print(f"{name:{width}}  {text}")
