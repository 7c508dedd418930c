"""Snapshots in KANNAKA_SNAPSHOTS: a body in chunks, then a manifest that makes it count.

Object Store is not used: it can return a short body without an error, or hang on a missing chunk.
"""

import hashlib
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, TypeVar

import structlog
from msgspec import Meta, Struct

from reverie.protocol import subjects, times
from reverie.protocol.decoding import decode
from reverie.protocol.errors import Damaged, InvalidInput
from reverie.protocol.events import Position
from reverie.protocol.vectors import Space
from reverie_engine.log import integrity, streams, tail
from reverie_engine.log.bus import Bus
from reverie_engine.messages import START, Checkpoint, Message
from reverie_engine.storage.packing import FORMAT_VERSION, Unpacker

# Large, since each deletion makes some servers rewrite a file; and under 1 MiB in base64.
_CHUNK_BYTES = 720 << 10
_DIRECT_CHUNKS = 4  # so few are quicker to get one by one than through a consumer
_ORPHAN_NS = 3600 * 10**9  # younger chunks with no manifest may be a snapshot under way

U = TypeVar("U", bound=Unpacker)

log = structlog.get_logger()


class Manifest(Struct, kw_only=True):
    event_id: Annotated[str, Meta(pattern=r"^[0-9a-f-]{36}$", max_length=36)] = ""
    agent_id: str
    ts: datetime = times.to_datetime(0)
    manifest: dict[str, Any]  # figures for people: version, wavefronts, clusters, phi
    format_version: int = FORMAT_VERSION
    fold_version: int
    log_seq: Position  # it has every event of the agent up to here
    log_stored_ns: int
    t3_seq: Position = 0
    t3_stored_ns: int = 0
    space: Space | None = None
    chunks: list[Position] = []
    size: int = 0
    sha256: str = ""

    @property
    def log(self) -> Checkpoint:
        return Checkpoint(self.log_seq, self.log_stored_ns)

    @property
    def t3(self) -> Checkpoint:
        return Checkpoint(self.t3_seq, self.t3_stored_ns)

    @property
    def chunk_subject(self) -> str:
        return subjects.snapshot_chunk(self.agent_id, self.event_id)


class Stored(Struct):
    manifest: Manifest
    seq: int
    stored_ns: int


class Fold(Struct):
    """What a snapshot must have been made by, to stand for the start of a log."""

    stream: str
    version: int
    space: Space | None = None


class Observer:
    """Told how a load is going. This one logs what went wrong."""

    def stage(self, name: str, total: int, unit: str) -> None:
        pass

    def advance(self, amount: int) -> None:
        pass

    def skipped(self, stored: Stored, reason: str) -> None:
        manifest = stored.manifest
        log.warning("snapshot skipped", agent=manifest.agent_id, at=manifest.log_seq, reason=reason)


async def listed(bus: Bus, agent: str = "*") -> dict[str, list[Stored]]:
    """Each agent's snapshots, newest first."""
    found = defaultdict(list)

    def collect(messages: list[Message]) -> None:
        for message in messages:
            with suppress(InvalidInput):
                manifest = decode(message.data, Manifest)
                if manifest.event_id and message.subject == subjects.snapshot(manifest.agent_id):
                    stored = Stored(manifest, message.seq, message.stored_ns)
                    found[manifest.agent_id].append(stored)

    if (await streams.head(bus, streams.SNAPSHOTS)).seq:
        await tail.read(bus, streams.SNAPSHOTS, collect, subject=subjects.snapshot(agent))
    return {name: snapshots[::-1] for name, snapshots in found.items()}


async def save(bus: Bus, manifest: Manifest, body: Iterable[bytes], check: Unpacker) -> Stored:
    """Stores the body, reads it back through `check`, and only then publishes the manifest."""
    manifest.event_id, manifest.ts = str(uuid.uuid4()), times.to_datetime(times.now())
    digest = hashlib.sha256()
    for chunk in _chunked(body, min(_CHUNK_BYTES, bus.max_payload)):
        digest.update(chunk)
        manifest.size += len(chunk)
        manifest.chunks += await bus.store([(manifest.chunk_subject, chunk)])
    manifest.sha256 = digest.hexdigest()
    await load(bus, manifest, check)
    seq = await bus.store_json(subjects.snapshot(manifest.agent_id), manifest)
    return Stored(manifest, seq, times.now() * 1000)


def is_outdated(stored: Stored, fold: Fold, loss: integrity.Loss | None) -> str | None:
    """Why the snapshot is no starting point for this fold, if so. With no `loss`, this salvages."""
    if stored.manifest.space != fold.space:
        return "it has another model's vectors"
    if loss and stored.manifest.fold_version != fold.version:
        return "another version of the fold made it"
    if loss and stored.stored_ns < loss.accepted_ns:
        return "it is from before an accepted loss"
    return None


async def first_sound(
    bus: Bus,
    candidates: Iterable[Stored],
    fold: Fold,
    loss: integrity.Loss | None,
    decoder_for: Callable[[Manifest], U],
    observer: Observer,
) -> tuple[Stored, U] | None:
    """The first snapshot that can be trusted and loads whole, with the decoder that it filled."""
    for stored in candidates:
        decoder = decoder_for(stored.manifest)
        try:
            if reason := is_outdated(stored, fold, loss):
                raise Damaged(reason)
            if loss and not await integrity.continues(bus, fold.stream, stored.manifest.log):
                raise Damaged("it belongs to another log")
            await load(bus, stored.manifest, decoder, observer.advance)
            return stored, decoder
        except Damaged as error:
            observer.skipped(stored, str(error))
    return None


async def load(
    bus: Bus, manifest: Manifest, into: Unpacker, progress: Callable[[int], object] = int
) -> None:
    """Unpacks the body, or raises `Damaged`."""
    digest, expected = hashlib.sha256(), iter(manifest.chunks)

    def feed(messages: list[Message]) -> None:
        for message in messages:
            if message.seq != next(expected, None):
                raise Damaged("a chunk is missing")
            digest.update(message.data)
            into.feed(message.data)
            progress(len(message.data))

    if len(manifest.chunks) <= _DIRECT_CHUNKS:
        for seq in filter(None, manifest.chunks):
            if message := await streams.get_message(bus, streams.SNAPSHOTS, seq=seq):
                feed([message])
    else:
        after, until = Checkpoint(max(manifest.chunks[0] - 1, 0)), manifest.chunks[-1]
        subject = manifest.chunk_subject
        await tail.read(bus, streams.SNAPSHOTS, feed, subject=subject, after=after, until=until)
    if next(expected, None) is not None:
        raise Damaged("a chunk is missing")
    if digest.hexdigest() != manifest.sha256:
        raise Damaged("its hash is wrong")
    into.finish()


async def prune(bus: Bus, agent: str, kept: list[Stored], *, thorough: bool = False) -> None:
    """Deletes the agent's other snapshots, and the chunks of ones that were never finished.

    Each message is overwritten, never purged, so that a later erasure has nothing to miss. If
    `thorough`, even a snapshot that is under way goes; it then fails its own check.
    """
    wanted = {seq for stored in kept for seq in (stored.seq, *stored.manifest.chunks)}
    newest = max(wanted, default=0)
    young = times.now() * 1000 - _ORPHAN_NS
    known = [stored for stored in (await listed(bus, agent)).get(agent, []) if stored.seq <= newest]
    finished = {seq for stored in known for seq in (stored.seq, *stored.manifest.chunks)}
    doomed: list[int] = []

    def collect(messages: list[Message]) -> None:
        for message in messages:
            spare = thorough or message.seq in finished or message.stored_ns < young
            if spare and message.seq not in wanted:
                doomed.append(message.seq)

    everything = subjects.snapshot_part(agent)
    await tail.read(bus, streams.SNAPSHOTS, collect, subject=everything, after=START, bodies=False)
    await streams.delete_messages(bus, streams.SNAPSHOTS, doomed)


def _chunked(pieces: Iterable[bytes], size: int) -> Iterator[bytes]:
    buffer = bytearray()
    for piece in pieces:
        buffer += piece
        while len(buffer) >= size:
            yield bytes(buffer[:size])
            del buffer[:size]
    if buffer:
        yield bytes(buffer)
