"""The files that a command line names, with folders opened up."""

import io
import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from reverie.protocol.errors import InvalidInput
from reverie_engine.importing import plain
from reverie_engine.importing.formats import BY_SUFFIX, JSON_FORMATS, Source

STDIN = "-"
_NOT_NOTES = ("node_modules", "tool-results")  # the second is Claude Code's


class File(Struct):
    name: str  # as messages show it
    path: str | None = None  # from the folder that was named, or else the file's own name

    def open(self) -> io.BufferedReader:
        if self.name == STDIN:
            return open(sys.stdin.fileno(), "rb", closefd=False)
        return Path(self.name).open("rb")

    def place(self) -> Path | None:
        """Where it lies, unless it is a pipe."""
        return Path(self.name).resolve() if self.path and Path(self.name).is_file() else None


def files_named(names: list[str], left_out: Counter[str]) -> list[File]:
    """Checked before anything is sent, so that a mistyped name does not leave half an import."""
    files = []
    for name in names:
        if name == STDIN:
            if sys.stdin is None or sys.stdin.isatty():
                raise InvalidInput("name a file or a folder, pipe a file in, or try --sample")
            files.append(File(STDIN))
        elif Path(name).is_dir():
            if not (found := list(_in_folder(Path(name), left_out))):
                raise InvalidInput(f"the folder {name} has no notes, chat exports or transcripts")
            files += found
        elif Path(name).exists():
            files.append(File(name, _storable(Path(name).name)))
        else:
            raise InvalidInput(f"cannot read {name}: there is no such file")
    return files


def _in_folder(folder: Path, left_out: Counter[str]) -> Iterator[File]:
    """A folder holds all sorts of tables and JSON, so only what is plainly a history is taken."""

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(own for own in folders if own[0] != "." and own not in _NOT_NOTES)
        for path in (Path(parent, name) for name in sorted(names) if name[0] != "."):
            inside = path.is_file() and path.resolve().is_relative_to(folder.resolve())
            if inside and (_is_note(path) or _is_history(path)):
                yield File(str(path), _storable(path.relative_to(folder).as_posix()))
            else:
                left_out["other files in the folder"] += 1


def _is_note(path: Path) -> bool:
    return path.suffix.lower() in BY_SUFFIX and not path.name.endswith(".excalidraw.md")


def _is_history(path: Path) -> bool:
    if path.suffix.lower() not in (".json", ".jsonl"):
        return False
    with path.open("rb") as file:
        source = Source(file, path.name)
        next(iter(source), None)
    return source.format in JSON_FORMATS and JSON_FORMATS[source.format].read is not plain.read


def _storable(name: str) -> str:
    return name.encode(errors="replace").decode()
