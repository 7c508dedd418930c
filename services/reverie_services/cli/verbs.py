"""A command for each verb of the table, with an option for each field of its request."""

import argparse
import asyncio
import itertools
import re
import sys
from functools import partial
from pathlib import Path
from typing import Any

from reverie import Client, InvalidInput, Unavailable
from reverie.protocol.admin import NOT_RUNNING
from reverie.protocol.decoding import convert, decode
from reverie.protocol.fields import Field, fields_of
from reverie.protocol.verb import AdminVerb, Verb
from reverie.protocol.verbs import READ_VERBS, VERBS
from reverie.protocol.writes import Selection, Written
from reverie_engine.log.bus import open_bus, persistently
from reverie_engine.serving.status import service_status
from reverie_engine.text import spellings
from reverie_services.cli import undoing
from reverie_services.cli.options import (
    Commands,
    Flag,
    add_agent,
    add_command,
    client_for,
    time_text,
)
from reverie_services.cli.output import note, print_json
from reverie_services.cli.replies import print_reply

_RESTART_SECONDS = 30  # that recall may be away while an erasure is awaited
# These are behind other commands: `import`, `events rejected` and `substrate`.
_HIDDEN_VERBS = re.compile("append|.*rejected|substrate.*|constellation")
_NAME_LISTS = ("tags", "derived_from", "supersedes", "also", "readers")
# Fields that may also be given without their option's name, in this order.
_BARE = {
    "remember": ["content"],
    "revise": ["memory_id", "content"],
    "remember_many": ["memories"],
    "supersede": ["memory_id", "by"],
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
            add_agent(parser, or_file=name in READ_VERBS)
        if name == "remember":
            parser.add_argument("--substrate", action="store_true", help="also add it as a wave")
        if name == "rollback":
            parser.add_argument("-y", "--yes", action="store_true", help="do not ask first")
        # Inspecting every request type would double the time that a command takes to start.
        if {name, name.replace("_", "-")} & set(sys.argv[1:2]):
            _add_fields(parser, verb)


async def run(verb: Verb[..., Any], arguments: argparse.Namespace) -> None:
    given = _given(verb, arguments)
    if verb.request is Selection:
        _refuse_empty(arguments)
    given |= {name: [*filter(None, given[name])] for name in _NAME_LISTS if name in given}
    request = convert(given, verb.request)
    if getattr(arguments, "file", None):
        reply = _read_file(arguments.file, verb.name, request)
    else:
        async with client_for(arguments) as client:
            reply = await _call(client, verb, request, arguments)
    if arguments.json:
        print_json(reply)
    else:
        print_reply(reply, request)


def _given(verb: Verb[..., Any], arguments: argparse.Namespace) -> dict[str, Any]:
    given = {}
    for name in verb.request.__struct_fields__:
        bare, named = getattr(arguments, f"bare_{name}", None), getattr(arguments, name)
        if bare is not None and named is not None:
            raise InvalidInput(f"{name} is given twice: alone, and as --{name.replace('_', '-')}")
        if bare is not None or named is not None:
            given[name] = bare if named is None else named
    return given


async def _call(
    client: Client, verb: Verb[..., Any], request: Any, arguments: argparse.Namespace
) -> Any:
    """The reply, after whatever the command does around its verb."""
    if verb.name == "rollback":
        return await undoing.roll_back(client, request, arguments)
    if verb.name == "forget" and not (request.memory_id or request.dry_run):
        before = (await client.stats()).seq
        ended = await client.call(verb, request)
        if ended.count:
            undoing.tell_undo(arguments, before)
        return ended
    reply = await client.call(verb, request)
    if verb.name in ("erase", "prune") and not request.dry_run:
        await _wait_for_erasure(client)
    if getattr(arguments, "substrate", False):
        await _absorb(client, reply, arguments.nats_url)
    return reply


def _refuse_empty(arguments: argparse.Namespace) -> None:
    """A shell variable that is not set leaves an empty value, or a gap in a list of tags."""
    values = [(name, getattr(arguments, name)) for name in Selection.NEVER_EMPTY]
    values += [("tags", tag) for tag in arguments.tags or ()]
    values.append(("memory_id", arguments.bare_memory_id))
    for name, value in values:
        if value == "":
            raise InvalidInput(f"--{name.replace('_', '-')} is empty")


def _read_file(name: str, verb: str, request: Any) -> Any:
    from reverie_engine.storage.file_reads import HrmFile

    with Path(name).open("rb") as file:
        return HrmFile(file, name).answer(verb, request)


async def _wait_for_erasure(client: Client) -> None:
    """Returns once the text has left the disk, and not only the reads."""
    for turn in itertools.count(1):
        if not await _is_erasing(client):
            return
        if turn % 50 == 0:
            replay = await service_status(client.connection, "replay")
            if replay.problem == NOT_RUNNING:
                raise Unavailable(
                    "the memories are hidden from every read, but stay on disk until the replay "
                    "service runs. Start it, and it finishes the erasure"
                )
            if turn == 50 or replay.problem:
                note(f"Hidden from every read. {replay.problem or 'Deleting from disk'}...")
        await asyncio.sleep(0.1)


async def _is_erasing(client: Client) -> bool:
    try:
        return bool((await persistently(client.stats, lambda _: True, _RESTART_SECONDS)).erasing)
    except Unavailable as error:
        raise Unavailable(
            f"{error}. The memories are hidden from every read, and their deletion from disk goes "
            "on when the services run. It is over when `reverie stats` shows nothing erasing"
        ) from None


async def _absorb(client: Client, written: Written, url: str | None) -> None:
    from reverie_services.cli.substrate.contributing import contribute, wave_of

    versions = (await client.history(written.memory_id, as_of_seq=written.seq)).versions
    if not versions:
        raise InvalidInput("the memory is stored, but only facts go into the substrate")
    async with open_bus(url) as bus:
        await contribute(bus, [wave_of(client.agent_id or "", versions[-1])])


def _add_fields(parser: argparse.ArgumentParser, verb: Verb[..., Any]) -> None:
    options = {field.name: _option(field) for field in fields_of(verb.request)}
    for name in _BARE.get(verb.name) or [name for name in _BARE_ANYWHERE if name in options]:
        parser.add_argument(f"bare_{name}", nargs="?", **options[name]).metavar = name
    for name, option in options.items():
        flags = ["--" + name.replace("_", "-")]
        flags += {"k": ["-k"], "tags": ["--tag"]}.get(name, [])
        parser.add_argument(*flags, dest=name, **option)


def _option(field: Field) -> dict[str, Any]:
    """The argparse settings that read the field. Values are spelled as in an imported file."""
    told = field.description

    def read(text: object) -> object:
        return spellings.BY_KIND[field.kind](text, field.name)

    match field.kind:
        case "time" if field.name == "expires_at":  # the request reads a duration, as ahead
            return {"help": f"{told}: a time, or such as 7d from now", "metavar": "TIME"}
        case "time":
            return {"help": told, "type": time_text, "metavar": "TIME"}
        case "flag":
            return {"help": told, "action": Flag}
        case "names":
            return {"help": f"{told} (a,b)", "action": "extend", "type": _names}
        case "json" | "embedding":
            told = f"{told} (JSON, @FILE or -)"
            return {"help": told, "type": lambda text: read(_contents(text)), "metavar": "JSON"}
        case "choice":
            return {"help": told, "choices": field.choices, "type": str.lower}
        case _:
            return {"help": told, "type": read}


def _names(text: str) -> list[str]:
    """Gaps are kept, for a selection to refuse."""
    if text.startswith("["):
        return decode(text.encode(), list[str]) or [""]
    return [name.strip() for name in text.split(",")]


def _contents(text: str) -> object:
    if text == "-":
        return decode(sys.stdin.buffer.read(), object)
    return decode(Path(text[1:]).read_bytes(), object) if text.startswith("@") else text
