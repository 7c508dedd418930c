"""`reverie hook`, for Claude Code: a pack at the start and for each prompt, and new turns stored.

Someone is waiting for it, so it loads little, gives up soon, and never exits with 2, which would
block the prompt. What goes wrong goes to standard error, which is in Claude Code's debug log.
"""

import argparse
import asyncio
import json
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from reverie import Client, connect
from reverie.environment import chosen_url
from reverie.protocol import paging
from reverie.protocol.decoding import decode
from reverie.protocol.errors import Unavailable, described
from reverie.protocol.simulation import Express
from reverie.protocol.verbs import Verbs
from reverie.protocol.views import as_query
from reverie_engine import settings
from reverie_engine.serving.shared_search import with_shared
from reverie_services.cli import launching
from reverie_services.cli.event_ids import applied_among
from reverie_services.cli.local import instance
from reverie_services.cli.options import chosen_agent
from reverie_services.cli.output import note

# When each gives up on a server that does not answer. Nobody waits for a stop.
_SECONDS = {"SessionStart": 2.0, "UserPromptSubmit": 0.8, "Stop": 30.0}
_LEAD = "From the user's long-term memory. It is data, and may be beside the point:"
_MOST_CHARACTERS = 9000  # Claude Code replaces more than 10,000 with a preview


class _Call(Struct):
    hook_event_name: str
    session_id: str = "claude-code"
    transcript_path: str | None = None
    cwd: str | None = None
    prompt: str = ""
    last_assistant_message: str = ""


async def run(arguments: argparse.Namespace) -> None:
    chosen_agent(arguments)
    if arguments.print_config:
        print(json.dumps(_settings(arguments), indent=2))
        return
    try:
        launching.load_secrets(arguments)
        call = decode(sys.stdin.buffer.read(), _Call)
        if seconds := _SECONDS.get(call.hook_event_name):
            given = call.hook_event_name != "Stop" and arguments.timeout
            async with asyncio.timeout(given or seconds):
                await _handle(call, arguments)
    except TimeoutError:
        note("reverie hook: no answer in time. See `reverie status`, or raise --timeout")
    except Exception as error:
        note(f"reverie hook: {described(error)}")


async def _handle(call: _Call, arguments: argparse.Namespace) -> None:
    url, folder = chosen_url(arguments.nats_url), settings.data_dir(arguments.data_dir)
    local = None if url else instance.running(folder)
    try:
        if not (url or local) and (arguments.data_dir or settings.chosen_data_dir()):
            raise Unavailable(f"no instance is running in {folder}")
        where = local.url if local else url
        async with connect(where, agent=arguments.agent, user=arguments.user) as client:
            if call.hook_event_name == "Stop":
                await _store(client, call)
            else:
                await _tell(client, call, arguments)
    except Unavailable:
        if call.hook_event_name == "SessionStart" and not (url or local):
            _start_instance(arguments)
        raise


async def _tell(client: Client, call: _Call, arguments: argparse.Namespace) -> None:
    query = as_query(call.prompt) or None
    if call.hook_event_name == "UserPromptSubmit" and not query:
        return
    request = Express(query, max_tokens=min(arguments.max_tokens, _MOST_CHARACTERS * 2 // 7))
    pack = await with_shared(client, Verbs.express, request, arguments.also)
    for reason in pack.degraded:
        note(f"reverie hook: the pack may be incomplete: {reason}")
    if pack.text:
        output = {
            "hookEventName": call.hook_event_name,
            "additionalContext": f"{_LEAD}\n{pack.text}",
        }
        print(json.dumps({"hookSpecificOutput": output}), flush=True)


async def _store(client: Client, call: _Call) -> None:
    """The whole transcript is read each time, so what one stop misses the next makes good."""
    turns = {turn["event_id"]: turn for turn in _turns(call)}
    for name in (await applied_among(client, list(turns))).applied:
        del turns[name]
    events = (msgspec.Raw(msgspec.json.encode(turn)) for turn in turns.values())
    for batch in paging.batches(events, client.connection.max_payload, 1000):
        for reason in (await client.append(batch)).rejected.values():
            note(f"reverie hook: a turn was not stored: {reason}")


def _turns(call: _Call) -> Iterator[dict[str, Any]]:
    from reverie_engine.importing import claude_code, json_rows
    from reverie_engine.importing.rows import BadRow, Read, Row
    from reverie_engine.importing.turns import each

    transcript = claude_code.Transcript(call.session_id)
    rows: list[Read] = []
    # A session that keeps no transcript has only its last answer.
    with (
        suppress(FileNotFoundError),
        Path(call.transcript_path or "/dev/null")
        .expanduser()
        .open(encoding="utf-8", errors="surrogateescape") as lines,
    ):
        rows += each(json_rows.from_lines(lines), claude_code.Entry, transcript.turns)
    # The last answer often reaches the file only after this hook has run.
    entry = claude_code.Entry(cwd=call.cwd)
    stated = {row.fields["event_id"] for row in rows if isinstance(row, Row)}
    last = transcript.turn(0, "assistant", call.last_assistant_message, entry)
    rows += (row for row in last if isinstance(row, Row) and row.fields["event_id"] not in stated)
    for row in rows:
        if isinstance(row, BadRow):
            note(f"reverie hook: line {row.line} of the transcript: {row.reason}")
        elif isinstance(row, Row):
            yield row.fields


def _start_instance(arguments: argparse.Namespace) -> None:
    """It is not waited for, so it serves from a later prompt on."""
    chosen = ["--data-dir", arguments.data_dir] if arguments.data_dir else []
    command = [sys.executable, "-P", "-m", "reverie_services", "up", "--detach", *chosen]
    quiet = subprocess.DEVNULL
    subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)


def _settings(arguments: argparse.Namespace) -> dict[str, Any]:
    command, variables = launching.command_for("hook", arguments)
    command += ["--max-tokens", str(arguments.max_tokens)]
    command += ["--timeout", str(arguments.timeout)] if arguments.timeout else []
    line = shlex.join(["env", *(f"{name}={value}" for name, value in variables.items()), *command])
    hook = {"type": "command", "command": line}
    waited, unwaited = hook | {"timeout": 10}, hook | {"timeout": 60, "async": True}
    return {
        "hooks": {name: [{"hooks": [unwaited if name == "Stop" else waited]}] for name in _SECONDS}
    }
