"""Copying the whole server into one file, through JetStream's own snapshot API."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from typing import IO

import msgspec
import nats.errors
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

from reverie.client.tasks import cancellable
from reverie.protocol import subjects
from reverie.protocol.errors import TimedOut, Unavailable
from reverie_engine.log import streams
from reverie_engine.log.bus import Bus
from reverie_engine.storage.backup import backup_file

PATIENCE = 600.0  # the server checks, or unpacks, a whole stream before it answers

_CHUNK_BYTES = 128 << 10
_CHUNK_SECONDS = 60

Progress = Callable[[int], object]


async def back_up(bus: Bus, file: IO[bytes], progress: Progress) -> dict[str, int]:
    """The last sequence of each stream that went into the file, which is then read back.

    It must be a file and not a pipe: the server gives up on a reader that pauses for seconds.
    """
    await streams.declare_streams(bus, [streams.SNAPSHOTS, streams.T3, streams.STATE])
    for name in backup_file.ORDER:
        await streams.stream_state(bus, name)  # refuses half of a restore
    writer = backup_file.BackupWriter(file)
    erasure = await _last_erasure(bus)
    for subject in await streams.stored_subjects(bus, streams.STATE):
        kept = await streams.get_message(bus, streams.STATE, last_by_subj=subject)
        if kept and not subject.startswith(subjects.state("seen")):
            writer.write(backup_file.VALUE, msgspec.json.encode([subject, kept.data]))
    positions = {}
    for name in backup_file.ORDER:
        try:
            positions[name] = await _save_stream(bus, name, writer, progress)
        except nats.errors.Error as error:
            raise _interrupted(name, str(error)) from None
    if await _last_erasure(bus) != erasure:
        raise Unavailable("an erasure ran during the backup, which may hold its text. Try again")
    writer.finish()
    await asyncio.to_thread(backup_file.verify, file)
    return positions


async def _last_erasure(bus: Bus) -> int:
    subject = subjects.memory_event("*", "erased")
    last = await streams.get_message(bus, streams.MEMORY, last_by_subj=subject)
    return last.seq if last else 0


async def _save_stream(
    bus: Bus, name: str, writer: backup_file.BackupWriter, progress: Progress
) -> int:
    inbox = await bus.nats.subscribe(bus.nats.new_inbox())
    request = {
        "deliver_subject": inbox.subject,
        "no_consumers": True,
        "chunk_size": _CHUNK_BYTES,
        "jsck": True,
    }
    try:
        reconnects = bus.nats.stats["reconnects"]
        reply = await bus.jetstream(f"STREAM.SNAPSHOT.{name}", request, PATIENCE)
        reply["state"].pop("deleted", None)
        described = {"config": reply["config"], "state": reply["state"]}
        writer.write(backup_file.STREAM, msgspec.json.encode(described))
        async for chunk in _chunks(bus, name, inbox, reconnects):
            await asyncio.to_thread(writer.write, backup_file.DATA, chunk)
            progress(len(chunk))
    finally:
        if bus.nats.is_connected:
            await inbox.unsubscribe()
    return int(reply["state"]["last_seq"])


async def _chunks(
    bus: Bus, name: str, inbox: Subscription, reconnects: int
) -> AsyncIterator[bytes]:
    """The snapshot's chunks, none missing. Each one's reply subject ends in its number."""
    expected = 1
    while True:
        message = await _next_message(bus, name, inbox, reconnects)
        if not message.data:
            break
        if message.reply:  # the last may have none, and its loss is for `verify` to find
            if message.reply.rpartition(".")[2] != str(expected):
                raise _interrupted(name, f"chunk {expected:,} was lost")
            await bus.send(message.reply)
        expected += 1
        yield message.data
    headers = message.headers or {}
    if headers.get("Status", "204") != "204":
        raise _interrupted(name, " ".join(headers.values()))


async def _next_message(bus: Bus, name: str, inbox: Subscription, reconnects: int) -> Msg:
    deadline = time.monotonic() + _CHUNK_SECONDS
    while bus.nats.is_connected and bus.nats.stats["reconnects"] == reconnects:
        try:
            with cancellable():
                return await inbox.next_msg(timeout=1)
        except TimeoutError:
            if time.monotonic() > deadline:
                raise TimedOut(f"the server stopped sending {name}") from None
    raise _interrupted(name, "the connection to NATS was lost")


def _interrupted(name: str, reason: str) -> Unavailable:
    return Unavailable(f"the backup of {name} was interrupted ({reason}). Try again")
