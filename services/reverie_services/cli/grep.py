"""`reverie events grep`: searching the subjects and bodies of the logs."""

import argparse
import re
from contextlib import suppress

import msgspec

from reverie.protocol import subjects, times
from reverie.protocol.errors import InvalidInput
from reverie.protocol.events import moment_of
from reverie_engine.log import streams, tail
from reverie_engine.log.bus import Bus, open_bus
from reverie_engine.messages import Checkpoint, Message
from reverie_engine.text.quoting import printable
from reverie_services.cli.options import chosen_agent
from reverie_services.cli.output import note, print_json


async def grep(arguments: argparse.Namespace) -> None:
    source = re.escape(arguments.pattern) if arguments.fixed_strings else arguments.pattern
    try:
        pattern = re.compile(source, re.IGNORECASE if arguments.ignore_case else 0)
    except re.error as error:
        raise InvalidInput(
            f"bad regular expression ({error}); -F searches for plain text"
        ) from None
    since, agent = moment_of(arguments.since, "--since"), chosen_agent(arguments)
    logs = {streams.MEMORY: subjects.memory_event(agent or "*", ">")}
    if agent is None:
        logs[streams.SUBSTRATE] = subjects.substrate_event("*")
    matches: list[dict[str, object]] = []
    count = 0

    def show(messages: list[Message]) -> None:
        nonlocal count
        for message in messages:
            body = _readable(message.data)
            if not (pattern.search(message.subject) or pattern.search(body)):
                continue
            count += 1
            stored_at = times.format_time(message.stored_ns // 1000)
            if arguments.json:
                fields = {"seq": message.seq, "stored_at": stored_at, "subject": message.subject}
                matches.append(fields | {"body": body})
            else:
                print(printable(f"{message.seq}  {stored_at[:19]}Z  {message.subject}  {body}"))

    async with open_bus(arguments.nats_url) as bus:
        for stream, subject in logs.items():
            after = Checkpoint(0 if since is None else await _last_before(bus, stream, since))
            await tail.read(bus, stream, show, subject=subject, after=after)
    if arguments.json:
        print_json({"events": matches})
    elif not count:
        note("No event matches.")


def _readable(data: bytes) -> str:
    """The body, with `\\u00e9` written as `é`, since that is what a person searches for."""
    if b"\\u" in data:
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            data = msgspec.json.encode(msgspec.json.decode(data))
    return data.decode(errors="replace")


async def _last_before(bus: Bus, stream: str, moment: int) -> int:
    """The highest sequence up to which every message was stored before the moment."""
    low, high = 0, (await streams.head(bus, stream)).seq
    while low < high:
        middle = (low + high + 1) // 2
        message = await streams.get_message(bus, stream, seq=middle, next_by_subj=">")
        if message and message.stored_ns < moment * 1000:
            low = message.seq
        else:
            high = middle - 1
    return low
