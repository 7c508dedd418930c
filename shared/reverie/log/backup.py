"""The whole server in one file, through JetStream's own snapshot API.

The file is a magic number and then frames, each a type byte, a 4-byte length and a body. A stream
is an `S` frame with its configuration and `D` frames of data. `V` frames hold values of the state
stream. The last frame, `H`, is the SHA-256 of all that came before it.
"""

import asyncio
import hashlib
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

import msgspec

from reverie.errors import Damaged, InvalidInput, TimedOut, Unavailable
from reverie.log import integrity, streams, subjects
from reverie.log.bus import Bus, JetStreamError

MAGIC = b"REVERIE-BACKUP-1\n"
# What is derived comes first, so it is never ahead of the log that it is restored with.
ORDER = (streams.SNAPSHOTS, streams.T3, streams.WORLDS, streams.SUBSTRATE, streams.MEMORY)

_FRAME = struct.Struct("<cI")
_CHUNK_BYTES = 128 << 10
_MAX_FRAME_BYTES = 64 << 20
_PATIENCE = 600.0  # the server unpacks and checks a whole stream before it answers

Progress = Callable[[int], object]


async def back_up(bus: Bus, file: IO[bytes], progress: Progress) -> dict[str, int]:
    """The last sequence of each stream that went into the file."""
    digest = hashlib.sha256(MAGIC)
    file.write(MAGIC)

    def write(kind: bytes, body: bytes) -> None:
        for part in (_FRAME.pack(kind, len(body)), body):
            digest.update(part)
            file.write(part)
        progress(len(body))

    await streams.declare_streams(bus, [streams.SNAPSHOTS, streams.T3, streams.STATE])
    erasure = await _last_erasure(bus)
    for subject in await streams.stored_subjects(bus, streams.STATE):
        kept = await streams.get_message(bus, streams.STATE, last_by_subj=subject)
        if kept and not subject.startswith(subjects.state("seen")):
            write(b"V", msgspec.json.encode([subject, kept.data]))
    positions = {name: await _save_stream(bus, name, write) for name in ORDER}
    if await _last_erasure(bus) != erasure:
        raise Unavailable("an erasure ran during the backup, which may hold its text. Try again")
    write(b"H", digest.digest())
    return positions


async def _last_erasure(bus: Bus) -> int:
    subject = subjects.memory_event("*", "erased")
    last = await streams.get_message(bus, streams.MEMORY, last_by_subj=subject)
    return last.seq if last else 0


async def _save_stream(bus: Bus, name: str, write: Callable[[bytes, bytes], None]) -> int:
    inbox = await bus.nats.subscribe(bus.nats.new_inbox())
    request = {"deliver_subject": inbox.subject, "no_consumers": True, "chunk_size": _CHUNK_BYTES}
    reconnects = bus.nats.stats["reconnects"]
    reply = await bus.jetstream(f"STREAM.SNAPSHOT.{name}", request | {"jsck": True}, _PATIENCE)
    reply["state"].pop("deleted", None)
    write(b"S", msgspec.json.encode({"config": reply["config"], "state": reply["state"]}))
    while True:
        try:
            chunk = await inbox.next_msg(timeout=60)
        except TimeoutError:
            raise TimedOut(f"the server stopped sending {name}") from None
        if not chunk.data:
            break
        write(b"D", chunk.data)
        if chunk.reply:
            await bus.send(chunk.reply)
    await inbox.unsubscribe()
    status = (chunk.headers or {}).get("Status", "204")
    if status != "204" or bus.nats.stats["reconnects"] != reconnects:
        raise Unavailable(f"the backup of {name} was interrupted (status {status})")
    return int(reply["state"]["last_seq"])


def frames(file: IO[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each frame from the start of the file. Raises `Damaged` at the end if the hash is wrong."""
    file.seek(0)
    if file.read(len(MAGIC)) != MAGIC:
        raise InvalidInput("this is not a file from `reverie backup`")
    digest = hashlib.sha256(MAGIC)
    while len(head := file.read(_FRAME.size)) == _FRAME.size:
        kind, size = _FRAME.unpack(head)
        body = file.read(min(size, _MAX_FRAME_BYTES))
        if kind == b"H" and body == digest.digest() and not file.read(1):
            return
        if len(body) != size:
            break
        digest.update(head + body)
        yield kind, body
    raise Damaged("the backup is cut short or corrupt")


def verify(file: IO[bytes]) -> None:
    for _ in frames(file):
        pass


async def restore(bus: Bus, file: IO[bytes], progress: Progress) -> dict[str, int]:
    """The last sequence of each restored stream. Nothing changes unless the whole file is sound."""
    verify(file)
    await streams.declare_streams(bus)
    for name in ORDER:
        await _check_empty(bus, name)
    positions: dict[str, int] = {}
    begun: list[str] = []
    target = ""
    try:
        for kind, body in frames(file):
            if kind == b"V":
                await bus.store([msgspec.json.decode(body, type=tuple[str, bytes])])
            elif kind == b"S":
                if target:
                    positions[begun[-1]] = await _finish(bus, target)
                target = await _begin(bus, msgspec.json.decode(body), begun)
            else:
                _check((await bus.request(target, body, 60, "JetStream")).data)
                progress(len(body))
        positions[begun[-1]] = await _finish(bus, target)
    except (Unavailable, asyncio.CancelledError):
        # The memory log comes last, and once it is back a service may already be writing to it.
        for name in set(begun) - {streams.MEMORY}:
            with suppress(Unavailable):
                await bus.jetstream(f"STREAM.DELETE.{name}")
        with suppress(Unavailable):
            await streams.declare_streams(bus)
        raise
    for name in integrity.LOGS:
        await integrity.note_position(bus, name, await streams.head(bus, name))
    return positions


async def _check_empty(bus: Bus, name: str) -> None:
    if (await streams.stream_state(bus, name)).last_seq:
        raise InvalidInput(
            f"this server already holds events in {name}. Restore into an empty one, such as "
            "`reverie up --data-dir` with a new folder"
        )


async def _begin(bus: Bus, stream: dict[str, Any], begun: list[str]) -> str:
    name = stream["config"]["name"]
    if name not in ORDER:
        raise InvalidInput(f"the backup holds a stream that is not Reverie's: {name!r}")
    await _check_empty(bus, name)
    await bus.jetstream(f"STREAM.DELETE.{name}")
    begun.append(name)
    return str((await bus.jetstream(f"STREAM.RESTORE.{name}", stream))["deliver_subject"])


async def _finish(bus: Bus, target: str) -> int:
    reply = _check((await bus.request(target, b"", _PATIENCE, "JetStream")).data)
    return int(reply["state"]["last_seq"])


def _check(data: bytes) -> dict[str, Any]:
    if data.startswith(b"-ERR"):
        raise JetStreamError({"description": data.decode(errors="replace")})
    reply: dict[str, Any] = msgspec.json.decode(data or b"{}")
    if "error" in reply:
        raise JetStreamError(reply["error"])
    return reply
