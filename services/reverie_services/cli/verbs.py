"""A command for each verb of the table, with an option for each field of its request."""

import argparse
import asyncio
import itertools
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from reverie import Client, InvalidInput, Unavailable
from reverie.api import requests
from reverie.api.replies import Written
from reverie.api.status import NOT_RUNNING, service_status
from reverie.api.verbs import FILE_VERBS, VERBS, AdminVerb, Verb
from reverie.decoding import convert, decode
from reverie_services.cli.options import Commands, add_agent, add_command, client_for, time_text
from reverie_services.cli.output import note, print_json
from reverie_services.cli.replies import print_reply

# These are behind other commands: `import`, `events rejected` and `substrate`.
_HIDDEN_VERBS = re.compile("append|.*rejected|substrate.*|constellation")
_TIMES = frozenset({"ts", "occurred_at", "since", "until", "as_of", "known_at", "at"})
_NAME_LISTS = ("tags", "derived_from")
# Fields that may also be given without their option's name, in this order.
_BARE = {
    "remember": ["content"],
    "revise": ["memory_id", "content"],
    "remember_many": ["memories"],
    "identity": ["content"],
    "trust": ["source", "trust"],
    "decide": ["rule_id", "status"],
}
_BARE_ANYWHERE = ("query", "prompt", "entity", "memory_id")


def register(commands: Commands) -> None:
    for name, verb in VERBS.items():
        if _HIDDEN_VERBS.fullmatch(name) or verb.access == "internal":
            continue
        aliases = (name,) if "_" in name else ()
        parser = add_command(
            commands, name.replace("_", "-"), verb.summary, partial(run, verb), aliases=aliases
        )
        if not isinstance(verb, AdminVerb):
            add_agent(parser, or_file=name in FILE_VERBS)
        if name == "remember":
            parser.add_argument("--substrate", action="store_true", help="also add it as a wave")
        # Inspecting every request type would double the time that a command takes to start.
        if {name, name.replace("_", "-")} & set(sys.argv[1:2]):
            _add_fields(parser, verb)


async def run(verb: Verb[..., Any], arguments: argparse.Namespace) -> None:
    given = {
        name: value
        for name in verb.request.__struct_fields__
        for value in (getattr(arguments, f"bare_{name}", None), getattr(arguments, name))
        if value is not None
    }
    if verb.request is requests.Selection:
        _refuse_empty(arguments)
    given |= {name: [*filter(None, given[name])] for name in _NAME_LISTS if name in given}
    request = convert(given, verb.request)
    if getattr(arguments, "file", None):
        reply = _read_file(arguments.file, request)
    else:
        async with client_for(arguments) as client:
            reply = await client.call(verb, request)
            if verb.name == "erase" and not arguments.dry_run:
                await _wait_for_erasure(client)
            if getattr(arguments, "substrate", False):
                await _absorb(client, reply)
    if arguments.json:
        print_json(reply)
    else:
        print_reply(reply, request)


def _refuse_empty(arguments: argparse.Namespace) -> None:
    """A shell variable that is not set leaves an empty value, or a gap in a list of tags."""
    values = [(name, getattr(arguments, name)) for name in requests.Selection.NEVER_EMPTY]
    values += [
        ("memory_id", arguments.bare_memory_id),
        *(("tags", t) for t in arguments.tags or ()),
    ]
    for name, value in values:
        if value == "":
            raise InvalidInput(f"--{name.replace('_', '-')} is empty")


def _read_file(name: str, request: Any) -> Any:
    from reverie.replay.opened import OpenedFile

    with Path(name).open("rb") as file:
        return OpenedFile(file, name).answer(request)


async def _wait_for_erasure(client: Client) -> None:
    """Returns once the text has left the disk, and not only the reads."""
    for turn in itertools.count(1):
        if not (await client.stats()).erasing:
            return
        if turn % 50 == 0:
            replay = await service_status(client.bus, "replay")
            if replay.problem == NOT_RUNNING:
                raise Unavailable(
                    "the memories are hidden from every read, but stay on disk until the replay "
                    "service runs. Start it, and it finishes the erasure"
                )
            if turn == 50 or replay.problem:
                note(f"Hidden from every read. {replay.problem or 'Deleting from disk'}...")
        await asyncio.sleep(0.1)


async def _absorb(client: Client, written: Written) -> None:
    from reverie.substrate.contributing import contribute, wave_of

    versions = (await client.history(written.memory_id, as_of_seq=written.seq)).versions
    if not versions:
        raise InvalidInput("the memory is stored, but only facts go into the substrate")
    await contribute(client.bus, [wave_of(client.agent_id or "", versions[-1])])


def _add_fields(parser: argparse.ArgumentParser, verb: Verb[..., Any]) -> None:
    shape = inspect.type_info(verb.request)
    assert isinstance(shape, inspect.StructType)
    options = {field.name: _option(field.name, field.type) for field in shape.fields}
    for name in _BARE.get(verb.name) or [name for name in _BARE_ANYWHERE if name in options]:
        parser.add_argument(f"bare_{name}", nargs="?", **options[name]).metavar = name
    for name, option in options.items():
        flags = ["--" + name.replace("_", "-")]
        flags += {"k": ["-k"], "tags": ["--tag"]}.get(name, [])
        parser.add_argument(*flags, dest=name, **option)


def _option(name: str, shape: inspect.Type) -> dict[str, Any]:
    """The argparse settings that read a field of this type."""
    description = ""
    while isinstance(shape, inspect.Metadata | inspect.UnionType):
        if isinstance(shape, inspect.Metadata):
            description = (shape.extra_json_schema or {}).get("description", description)
            shape = shape.type
        else:
            shape = shape.types[0]
    read: Callable[[str], object] = str
    match shape:
        case _ if name in _TIMES:
            return {"help": description, "type": time_text, "metavar": "TIME"}
        case _ if name == "expires_at":  # where the request itself reads a duration, as ahead
            return {"help": f"{description}: a time, or such as 7d from now", "metavar": "TIME"}
        case _ if name == "embedding":
            return {"help": f"{description} (or @FILE or -)", "type": _embedding, "metavar": "JSON"}
        case inspect.BoolType():
            return {"help": description, "action": argparse.BooleanOptionalAction}
        case inspect.ListType(item_type=inspect.StrType()):
            return {"help": f"{description} (a,b)", "action": "extend", "type": _names}
        case inspect.ListType() | inspect.DictType():
            return {"help": f"{description} (JSON, @FILE or -)", "type": _json, "metavar": "JSON"}
        case inspect.LiteralType():
            return {"help": description, "choices": shape.values, "type": str.lower}
        case inspect.IntType():
            read = int
        case inspect.FloatType():
            read = float
    return {"help": description, "type": read}


def _names(text: str) -> list[str]:
    if text.startswith("["):
        return decode(text.encode(), list[str]) or [""]
    return [name.strip() for name in text.split(",")]


def _embedding(text: str) -> object:
    return _json(text) if text.lstrip().startswith(("[", "@", "-")) else text


def _json(text: str) -> object:
    if text == "-":
        return decode(sys.stdin.buffer.read(), object)
    if text.startswith("@"):
        return decode(Path(text[1:]).read_bytes(), object)
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
