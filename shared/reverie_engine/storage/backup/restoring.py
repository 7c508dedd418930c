"""Filling an empty server from a backup, all or nothing.

The streams are behind a fence from before the file is read until the last of them is whole. A
restore that fails empties and opens them. One that is killed leaves them closed, for the next.
"""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import IO, Any

import msgspec

from reverie.client.connection import NoResponders
from reverie.protocol import subjects
from reverie.protocol.errors import InvalidInput, TimedOut, Unavailable
from reverie_engine.log import integrity, streams
from reverie_engine.log.bus import QUICK_TIMEOUT, Bus, JetStreamError, is_refusal, persistently
from reverie_engine.storage.backup import backup_file, fence
from reverie_engine.storage.backup.backup_file import ORDER, Contents, SavedStream
from reverie_engine.storage.backup.fence import Fence, Phase
from reverie_engine.storage.backup.saving import PATIENCE, Progress

_STALLED_UPLOAD_SECONDS = 6  # the server keeps an upload open for 5 s after its last chunk
# A cluster's leader may not have applied a deletion yet, or have heard from every peer.
_PASSING_ERRORS = (10130, 10005)


class Restored(msgspec.Struct):
    positions: dict[str, int]  # the last sequence of each stream
    replicas: int


async def restore(bus: Bus, source: IO[bytes], progress: Progress) -> Restored:
    """The source may be a pipe. No stream is replaced unless the whole backup is sound."""
    streams.check_server(bus)
    barrier = await fence.take_over(bus)
    if barrier is None:
        return await _restore_behind(await _new_fence(bus), bus, source, progress)
    if barrier.phase is Phase.OPENING:
        return await _finish_opening(barrier, bus, source, progress)
    return await _restore_behind(barrier, bus, source, progress)


async def _new_fence(bus: Bus) -> Fence:
    await streams.prepare(bus)
    for name in ORDER:  # so that a server in use is not closed even for a moment
        _check_empty(name, (await streams.stream_state(bus, name)).last_seq)
    return await fence.put_up(bus)


async def _restore_behind(
    barrier: Fence, bus: Bus, source: IO[bytes], progress: Progress
) -> Restored:
    try:
        if barrier.phase is Phase.CLOSING:
            await barrier.close()
            for name in ORDER:
                _check_empty(name, await fence.last_accepted(bus, name))
        else:
            await asyncio.sleep(_STALLED_UPLOAD_SECONDS)
        async with _seekable(source) as file:
            contents = await asyncio.to_thread(backup_file.verify, file)
            _check_server_can_open(bus, contents)
            await barrier.begin_loading()
            restored = await _load(bus, file, contents, barrier.replicas, progress)
    except BaseException as error:
        await _undo(barrier, bus, error)
        raise
    barrier.backup = contents.digest
    try:
        await barrier.open()
    except Unavailable as error:
        raise _unfinished(str(error)) from error
    await _note_positions(bus)
    return restored


async def _finish_opening(
    barrier: Fence, bus: Bus, source: IO[bytes], progress: Progress
) -> Restored:
    """The last restore was killed after it had loaded, or undone, everything."""
    await barrier.open()
    if not barrier.backup:
        return await restore(bus, source, progress)
    await _note_positions(bus)
    async with _seekable(source) as file:
        contents = await asyncio.to_thread(backup_file.verify, file)
        if contents.digest != barrier.backup:
            return await restore(bus, file, progress)
    positions = {saved.name: saved.state["last_seq"] for saved in contents.streams}
    return Restored(positions, barrier.replicas)


async def _undo(barrier: Fence, bus: Bus, cause: BaseException) -> None:
    try:
        if not await barrier.is_ours():
            raise Unavailable("another restore has taken over")
        if barrier.phase is Phase.LOADING:
            for name in ORDER:
                await fence.delete_stream(bus, name)
                config = fence.closed(streams.new_config(name, barrier.replicas))
                await fence.call(bus, f"STREAM.CREATE.{name}", config)
            # Loss that was accepted in the backup's logs would hide damage to the empty ones.
            losses = subjects.state(integrity.loss_key("*"))
            await fence.call(bus, f"STREAM.PURGE.{streams.STATE}", {"filter": losses})
        await barrier.open()
    except Unavailable as error:
        reason = str(cause) or "it was interrupted"
        raise _unfinished(f"{reason}; and it could not be undone: {error}") from cause


def _unfinished(reason: str) -> Unavailable:
    return Unavailable(
        f"the restore did not finish: {reason}. "
        "The server may refuse reads and writes until you run `reverie restore` again"
    )


def _check_empty(name: str, last_seq: int) -> None:
    if last_seq:
        raise InvalidInput(
            f"this server already holds events in {name}. Restore into an empty one, such as "
            "`reverie up --data-dir` with a new folder"
        )


def _check_server_can_open(bus: Bus, contents: Contents) -> None:
    running = streams.server_version(bus)
    if running < contents.oldest_server:
        have, need = (f"{major}.{minor}" for major, minor in (running, contents.oldest_server))
        raise Unavailable(
            f"this nats-server, {have}, is too old for the backup, which needs {need} or later. "
            "Nothing was restored"
        )


@asynccontextmanager
async def _seekable(source: IO[bytes]) -> AsyncIterator[IO[bytes]]:
    """A backup is read more than once, so a pipe is copied to a private file with no name."""
    if source.seekable():
        yield source
        return
    with tempfile.TemporaryFile() as copy:
        while piece := await asyncio.to_thread(source.read, 1 << 20):
            copy.write(piece)
        yield copy


async def _load(
    bus: Bus, file: IO[bytes], contents: Contents, replicas: int, progress: Progress
) -> Restored:
    positions = {}
    for saved in contents.streams:
        target = await _begin_upload(bus, saved, replicas)
        positions[saved.name] = await _upload(bus, target, file, saved, progress)
    await streams.declare_streams(bus, [streams.STATE])
    state = (await fence.call(bus, f"STREAM.INFO.{streams.STATE}"))["config"]
    await streams.raise_replicas(bus, state, replicas)
    if replicas > 1:
        await _wait_for_replicas(bus, replicas)
    await bus.store(contents.values)
    return Restored(positions, replicas)


async def _begin_upload(bus: Bus, saved: SavedStream, replicas: int) -> str:
    """The subject that takes the snapshot's chunks."""
    # How many copies there are, and where, belongs to this server and not to the backup's.
    config = fence.closed(saved.config) | {"num_replicas": replicas, "placement": None}
    request = {"config": config, "state": saved.state}

    async def ask() -> str:
        await fence.delete_stream(bus, saved.name)
        return str(
            (await bus.jetstream(f"STREAM.RESTORE.{saved.name}", request))["deliver_subject"]
        )

    return await persistently(ask, lambda error: is_refusal(error, *_PASSING_ERRORS), 10)


async def _upload(
    bus: Bus, target: str, file: IO[bytes], saved: SavedStream, progress: Progress
) -> int:
    """The restored stream's last sequence. An empty chunk ends an upload."""
    try:
        for chunk in backup_file.chunks(file, saved):
            await _send(bus, target, chunk, 60)
            progress(len(chunk))
    except BaseException:
        await asyncio.sleep(_STALLED_UPLOAD_SECONDS)  # or its end could undo what comes next
        raise
    reply = await _send(bus, target, b"", PATIENCE)
    return int(reply["state"]["last_seq"])


async def _send(bus: Bus, target: str, chunk: bytes, timeout: float) -> dict[str, Any]:
    """In a cluster, the subject's name can reach us before our server knows who listens to it."""

    def may_pass(error: Unavailable) -> bool:
        return isinstance(error, NoResponders) and bus.nats.is_connected

    send = partial(bus.request, target, chunk, timeout, "JetStream's upload")
    data = (await persistently(send, may_pass, 2)).data
    if data.startswith(b"-ERR"):
        raise JetStreamError({"description": data.decode(errors="replace")})
    reply: dict[str, Any] = msgspec.json.decode(data or b"{}")
    if "error" in reply:
        raise JetStreamError(reply["error"])
    return reply


async def _wait_for_replicas(bus: Bus, replicas: int) -> None:
    """A snapshot goes to one server, and the others then copy it from there."""
    try:
        async with asyncio.timeout(PATIENCE):
            for name in streams.SUBJECTS:
                await _wait_until_copied(bus, name, replicas)
    except TimeoutError:
        raise TimedOut("the replicas did not catch up") from None


async def _wait_until_copied(bus: Bus, name: str, replicas: int) -> None:
    """The leader calls a replica current until it has asked for what it lacks, so ask each one."""
    whole = set[str]()
    while len(whole) < replicas:
        wanted = (await fence.call(bus, f"STREAM.INFO.{name}"))["state"]["messages"]
        if not wanted:
            return
        with suppress(TimedOut, JetStreamError):  # a replica that is not there yet
            server, held = await _any_copy(bus, name)
            if held >= wanted:
                whole.add(server)
                continue
        await asyncio.sleep(0.1)


async def _any_copy(bus: Bus, name: str) -> tuple[str, int]:
    """A server, picked at random by the cluster, and how many messages it has of the stream."""
    config = {"ack_policy": "none", "mem_storage": True, "num_replicas": 1}
    request = {"stream_name": name, "config": config}
    made = await bus.jetstream(f"CONSUMER.CREATE.{name}", request, QUICK_TIMEOUT)
    await bus.jetstream(f"CONSUMER.DELETE.{name}.{made['name']}", timeout=QUICK_TIMEOUT)
    return made["cluster"]["leader"], made["num_pending"]


async def _note_positions(bus: Bus) -> None:
    for name in integrity.LOGS:
        await integrity.note_position(bus, name, await streams.head(bus, name))
