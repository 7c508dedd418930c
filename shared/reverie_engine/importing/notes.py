"""Markdown and plain text: a memory for each item of a list, and for the rest of each section."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from pathlib import PurePath
from textwrap import dedent
from typing import Any

import yaml
from markdown_it import MarkdownIt
from msgspec import Struct

from reverie.protocol.errors import InvalidInput
from reverie.protocol.events import MAX_ID
from reverie.protocol.limits import pieces_of
from reverie_engine.importing.rows import LeftOut, Read, Row, Unreadable, as_utf8

MAX_CHARACTERS = 8 << 20
_SECTION_CHARACTERS = 2000  # past which the next paragraph starts another memory
_LEAD_CHARACTERS = 80
_FRONT_MATTER = re.compile(r"---[ \t]*\n((?:.*\n){0,200}?)(?:---|\.\.\.)[ \t]*(?:\n|$)")
_MARKER = re.compile(r"^\s*(?:[-*+•]|\d+[.)])(?:\s+|$)")
_WIKI_LINK = re.compile(r"(?<!!)\[\[(?:[^][|\n]*\|)?([^][|\n]+)]]")
_COMMENT = re.compile(r"(?<!\S)%%(?!\w+\n)[^%`]*%%(?!\S)")  # Obsidian's
_ONLY_MARKUP = re.compile(
    r"```(?:dataview\w*|query|tasks|compressed-json)\n.*"
    r"|(?:\s|\[[ x]]|!\[\[[^]]*]]|!\[[^]]*]\([^)]*\)|<!--.*?-->|[^\w!<[])*+",
    re.DOTALL,
)
_PROPERTY = re.compile(r"([\w-]+): (.*)")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_GENERIC = {
    "memory",
    "memories",
    "notes",
    "note",
    "readme",
    "index",
    "untitled",
    "claude",
    "agents",
}
_PARSER = MarkdownIt("commonmark").enable("table").disable("inline")


class _Part(Struct):
    line: int
    headings: list[str]
    text: str
    is_prose: bool = False


def from_markdown(lines: Iterator[str], path: str | None) -> Iterator[Read]:
    return _read(lines, path, _SECTION_CHARACTERS)


def from_text(lines: Iterator[str], path: str | None) -> Iterator[Read]:
    """With no sections to go by, each paragraph is a memory, or each line that is a sentence."""
    return _read(lines, path, 0)


def _read(lines: Iterator[str], path: str | None, section_characters: int) -> Iterator[Read]:
    text, properties = _without_front_matter(_whole(lines))
    stem = PurePath(path).stem if path else ""
    shared: dict[str, Any] = {"tags": properties.pop("tags", None)}
    for day in _DAY.findall(f"{properties.get('date')} {properties.get('created')} {stem}")[:1]:
        with suppress(ValueError):
            shared["occurred_at"] = date.fromisoformat(day).isoformat()
    if properties and not text.strip():  # they are all that the note says
        text = "; ".join(f"{name}: {value}" for name, value in properties.items())
    parts = list(_parts(_COMMENT.sub(lambda found: "\n" * found[0].count("\n"), text)))
    said = [part for part in parts if not _ONLY_MARKUP.fullmatch(part.text)]
    yield from [LeftOut("pictures, queries and empty items")] * (len(parts) - len(said))
    for part in _joined(said, section_characters) if section_characters else _by_line(said):
        label = _label(stem, part.headings)
        place = {"path": path, "heading": " > ".join(part.headings)}
        metadata = properties | {name: value for name, value in place.items() if value}
        for piece in pieces_of(label + _WIKI_LINK.sub(r"\1", part.text)):
            yield Row(part.line, shared | {"content": piece, "metadata": metadata})


def _whole(lines: Iterator[str]) -> str:
    text, size = [], 0
    for number, line in enumerate(lines, 1):
        text.append(line)
        size += len(line)
        if size > MAX_CHARACTERS:
            raise Unreadable(number, f"notes may be {MAX_CHARACTERS:,} characters a file")
        if "\0" in line:
            raise Unreadable(number, "this is not text. If it is UTF-16, add --encoding utf-16")
        try:
            as_utf8(line)
        except InvalidInput as error:
            raise Unreadable(number, str(error)) from None
    return "".join(text).replace("\xa0", " ")  # pasted in, it would hide a list


def _without_front_matter(text: str) -> tuple[str, dict[str, Any]]:
    """The text, with each line where it was, and the properties. Any other opening is text."""
    found = _FRONT_MATTER.match(text)
    if found is None or not isinstance(loaded := _properties(found[1]), dict):
        return text, {}
    rest = "\n" * found[0].count("\n") + text[found.end() :]
    return rest, {name: value for name, value in loaded.items() if value}


def _properties(text: str) -> object:
    with suppress(yaml.YAMLError, RecursionError):
        # This loader makes nothing but text, lists and maps. An alias could repeat them.
        if not any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            return yaml.load(text, yaml.BaseLoader)
    # People and models put colons in a value without quoting it.
    pairs = [_PROPERTY.fullmatch(line) for line in text.splitlines() if line.strip()]
    return {pair[1]: pair[2] for pair in pairs if pair} if all(pairs) else None


def _parts(text: str) -> Iterator[_Part]:
    lines, tokens = text.split("\n"), _PARSER.parse(text)
    above: dict[str, str] = {}  # the headings, by their tags
    lead: list[str] = []  # such as "Allergies:", just before a list
    for index, token in enumerate(tokens):
        if token.map is None or token.level > (token.type == "list_item_open"):
            continue
        start, block = token.map[0] + 1, "\n".join(lines[slice(*token.map)]).strip("\n")
        if token.type == "heading_open":
            above = {tag: own for tag, own in above.items() if tag < token.tag}
            above[token.tag] = _WIKI_LINK.sub(r"\1", tokens[index + 1].content)[:MAX_ID]
        elif token.type == "list_item_open":
            first, _, rest = block.partition("\n")
            item = f"{_MARKER.sub('', first)}\n{dedent(rest)}".strip()
            yield _Part(start, [*filter(None, above.values()), *lead], item)
        if token.type.endswith("list_open") or token.type == "list_item_open":
            continue
        lead, block = [], block.strip()
        before_list = any(one.type.endswith("list_open") for one in tokens[index + 3 : index + 4])
        if token.type == "paragraph_open" and before_list and _is_lead(block):
            lead = [block.strip("*_: ")]
        elif token.type not in ("heading_open", "hr"):
            yield _Part(start, [*filter(None, above.values())], block, is_prose=True)


def _is_lead(text: str) -> bool:
    return len(text) <= _LEAD_CHARACTERS and text.rstrip("*_").endswith(":")


def _joined(parts: list[_Part], most: int) -> Iterator[_Part]:
    last = None
    for part in parts:
        follows = last and last.is_prose and part.is_prose and last.headings == part.headings
        if last and follows and len(last.text) + len(part.text) <= most:
            last.text += f"\n\n{part.text}"
            continue
        if last:
            yield last
        last = part
    if last:
        yield last


def _by_line(parts: list[_Part]) -> Iterator[_Part]:
    for part in parts:
        lines = [_MARKER.sub("", line).strip() for line in part.text.split("\n")]
        if part.is_prose and not any(line[:1].islower() for line in lines[1:]):
            yield from (_Part(part.line + n, part.headings, line) for n, line in enumerate(lines))
        else:
            yield part


def _label(stem: str, headings: list[str]) -> str:
    """What a reader of the item alone would lack: the note's title and the nearest heading."""
    titled = headings and _letters(headings[0]) == _letters(stem)
    generic = stem.lower() in _GENERIC
    title = headings[0] if titled or (generic and headings) else stem
    names = dict.fromkeys([title, *headings[-1:]])
    label = " > ".join(name for name in names if name and name.lower() not in _GENERIC)
    return f"{label.rstrip(':')}: " if label else ""


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))
