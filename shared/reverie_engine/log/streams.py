"""The streams, and questions about what they hold."""

import asyncio
import base64
import re
import time
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from msgspec import Struct

from reverie.client.connection import NoResponders
from reverie.client.problems import log
from reverie.protocol import subjects
from reverie.protocol.errors import TimedOut, Unavailable
from reverie.protocol.times import from_datetime
from reverie_engine import settings
from reverie_engine.log.bus import (
    JETSTREAM_TIMEOUT,
    NO_STREAM,
    QUICK_TIMEOUT,
    Bus,
    JetStreamError,
    persistently,
    unless_refused,
)
from reverie_engine.messages import START, Checkpoint, Message

MEMORY = "KANNAKA_MEMORY_EVENTS"
SUBSTRATE = "KANNAKA_SUBSTRATE_EVENTS"
SNAPSHOTS = "KANNAKA_SNAPSHOTS"
T3 = "T3_MEMORY"
WORLDS = "WORLDS_EVENTS"
STATE = "REVERIE_STATE"
FENCE = "REVERIE_RESTORE"  # exists only while a restore is unfinished: see `fence`

SUBJECTS = {
    MEMORY: subjects.memory_event("*", ">"),
    SUBSTRATE: subjects.substrate_event("*"),
    SNAPSHOTS: subjects.snapshot_part("*"),
    T3: subjects.t3("*", "*"),
    WORLDS: subjects.worlds("*", "*"),
    STATE: subjects.state(">"),
}

# A restore closes a stream to writers by putting this before its subjects.
CLOSED = "REVERIE.closed."

OLDEST_SERVER = (2, 10)  # the first that can fsync a write before it acknowledges it
_INTERRUPTED = (
    "the server was interrupted as it deleted message %d of %s (%s). Its bytes may stay in the "
    "store's files: `reverie backup`, and a restore into a new data directory, leave them behind"
)
_NO_MESSAGE = 10037
_NAME_IN_USE = 10058
_NOT_A_CLUSTER = 10074
_LOSSLESS = {"retention": "limits", "storage": "file"}
_LOSSY_LIMITS = ("max_age", "max_msgs_per_subject")


class Restoring(Unavailable):
    def __init__(self) -> None:
        super().__init__(
            "a restore has not finished. Wait for it, or if it was interrupted, "
            "run `reverie restore` again"
        )


class StreamState(Struct, frozen=True):
    created: str
    first_seq: int
    last_seq: int
    deleted: int  # only ever a hint that something changed
    last_time: str


async def prepare(bus: Bus, patience: float = 60) -> None:
    """Declares the streams as a service starts, when a cluster may still be electing leaders."""
    passing = (TimedOut, NoResponders, JetStreamError)
    await persistently(lambda: declare_streams(bus), lambda e: isinstance(e, passing), patience)


async def declare_streams(bus: Bus, names: Iterable[str] = SUBJECTS) -> list[str]:
    """The names of the streams that were missing and now exist.

    Those with fewer copies than REVERIE_REPLICAS get more. Streams that a restore has closed are
    left to it, so that a server can start with half of one; whoever reads them gets `Restoring`.
    """
    check_server(bus)
    created = []
    for name in names:
        config = await stored_config(bus, name)
        if config is None:
            if await _create_missing(bus, name):
                created.append(name)
        elif not is_closed(config):
            _check_lossless(config)
            await raise_replicas(bus, config, settings.replicas())
    return created


def server_version(bus: Bus) -> tuple[int, int]:
    if not bus.nats.is_connected:
        raise NoResponders("the connection to NATS is down")
    version = bus.nats.connected_server_version
    return version.major, version.minor


def check_server(bus: Bus) -> None:
    major, minor = server_version(bus)
    if (major, minor) < OLDEST_SERVER:
        raise Unavailable(
            f"this is nats-server {major}.{minor}, which can lose acknowledged writes. Reverie "
            "needs 2.10 or later: start a newer one on the same data directory"
        )


async def stored_config(bus: Bus, name: str) -> dict[str, Any] | None:
    """The stream's configuration, or None if there is no such stream."""
    with unless_refused(NO_STREAM):
        return dict((await bus.jetstream(f"STREAM.INFO.{name}", timeout=QUICK_TIMEOUT))["config"])
    return None


def new_config(name: str, copies: int) -> dict[str, Any]:
    return {
        "name": name,
        "subjects": [SUBJECTS[name]],
        "storage": "file",
        "retention": "limits",
        "discard": "new",  # a full disk refuses writes, and never drops old ones
        "num_replicas": copies,
        "max_msgs_per_subject": 1 if name == STATE else -1,
    }


def is_closed(config: dict[str, Any]) -> bool:
    return any(subject.startswith(CLOSED) for subject in config.get("subjects", []))


async def wanted_replicas(bus: Bus) -> int:
    """REVERIE_REPLICAS, unless a stream has more: a command is often run without the variable."""
    configs = [await stored_config(bus, name) for name in SUBJECTS]
    return max([settings.replicas(), *(config["num_replicas"] for config in configs if config)])


async def raise_replicas(bus: Bus, config: dict[str, Any], copies: int) -> None:
    """Gives the stream that has this configuration at least so many copies."""
    if config["num_replicas"] >= copies:
        return
    raised = config | {"num_replicas": copies}
    # A single 2.10 server accepts the update and keeps one copy. Only a creation makes it own up.
    with unless_refused(_NAME_IN_USE):
        await _create_stream(bus, raised)
        return
    # Of several services that ask at once, only one may be answered. `prepare` looks again.
    await bus.jetstream(f"STREAM.UPDATE.{config['name']}", raised, QUICK_TIMEOUT)


async def _create_missing(bus: Bus, name: str) -> bool:
    """False if a restore is about to bring the stream back."""
    if name != STATE and await stored_config(bus, FENCE):
        return False
    await _create_stream(bus, new_config(name, await wanted_replicas(bus)))
    return True


async def _create_stream(bus: Bus, config: dict[str, Any]) -> None:
    with unless_refused(_NOT_A_CLUSTER):
        await bus.jetstream(f"STREAM.CREATE.{config['name']}", config)
        return
    copies = config["num_replicas"]
    raise Unavailable(f"REVERIE_REPLICAS is {copies}, but this server is not in a cluster")


def _check_lossless(config: dict[str, Any]) -> None:
    """Refuses a stream of ours that someone else made, if it would drop events by itself."""
    limits: tuple[str, ...] = _LOSSY_LIMITS
    if config["discard"] == "old":
        limits += ("max_msgs", "max_bytes")
    lossy = [name for name in limits if config.get(name, 0) > 0]
    lossy += [name for name, safe in _LOSSLESS.items() if config[name] != safe]
    if lossy and config["name"] in (MEMORY, SUBSTRATE, WORLDS):
        raise Unavailable(
            f"stream {config['name']} would delete events because of its {', '.join(lossy)}. "
            "Reverie needs file storage and no limit that discards: see `nats stream edit`"
        )


async def _info(
    bus: Bus, stream: str, query: object = None, timeout: float = JETSTREAM_TIMEOUT
) -> dict[str, Any]:
    """Every read of a stream starts here, so this is what keeps half of a restore unserved."""
    try:
        info = await bus.jetstream(f"STREAM.INFO.{stream}", query, timeout)
    except JetStreamError as error:
        if error.number == NO_STREAM and await stored_config(bus, FENCE):
            raise Restoring from None
        raise
    if is_closed(info["config"]):
        raise Restoring
    return info


async def stream_state(bus: Bus, stream: str) -> StreamState:
    info = await _info(bus, stream, timeout=QUICK_TIMEOUT)
    if not info.get("cluster", {"leader": True}).get("leader"):  # a follower's state may be stale
        raise Unavailable(f"the stream {stream} has no leader at the moment")
    state = info["state"]
    first, last, deleted = state["first_seq"], state["last_seq"], state.get("num_deleted", 0)
    return StreamState(info["created"], first, last, deleted, state["last_ts"])


async def head(bus: Bus, stream: str) -> Checkpoint:
    """The position of the stream's last message. A derived stream that is missing is empty."""
    try:
        found = await stream_state(bus, stream)
    except JetStreamError as error:
        if error.number == NO_STREAM and stream in (T3, SNAPSHOTS):
            return START
        raise
    return Checkpoint(found.last_seq, _nanoseconds(found.last_time)) if found.last_seq else START


async def stored_subjects(bus: Bus, stream: str, pattern: str = ">") -> dict[str, int]:
    """Every subject under the pattern that holds messages, with roughly how many."""
    found: dict[str, int] = {}
    while True:
        query = {"subjects_filter": pattern, "offset": len(found)}
        info = await _info(bus, stream, query)
        page = info["state"].get("subjects") or {}
        found |= page
        if not page or len(found) >= info.get("total", 0):
            return found


async def get_message(bus: Bus, stream: str, **query: int | str) -> Message | None:
    """The message at `seq`, the first from there with `next_by_subj`, or the `last_by_subj`."""
    with unless_refused(_NO_MESSAGE):
        stored = (await bus.jetstream(f"STREAM.MSG.GET.{stream}", query))["message"]
        data = base64.b64decode(stored.get("data", ""))
        return Message(stored["seq"], _nanoseconds(stored["time"]), stored["subject"], data)
    return None


async def holds(bus: Bus, stream: str, checkpoint: Checkpoint) -> bool | None:
    """Whether the stream has the checkpoint's own message; None if it has none at that sequence."""
    if checkpoint.seq == 0:
        return True
    message = await get_message(bus, stream, seq=checkpoint.seq)
    return None if message is None else message.stored_ns == checkpoint.stored_ns


async def still_has(bus: Bus, stream: str, checkpoint: Checkpoint) -> bool:
    """Whether a derived stream was neither re-created nor purged since the checkpoint."""
    if checkpoint.seq > (await head(bus, stream)).seq:
        return False
    held = await holds(bus, stream, checkpoint)
    return (await stream_state(bus, stream)).first_seq <= checkpoint.seq if held is None else held


async def delete_messages(bus: Bus, stream: str, sequences: Iterable[int]) -> None:
    """Overwrites each message in the store's files, which a purge would not do.

    The stream is locked for each deletion, so this rests as long as it works.
    """
    worked = 0.0
    for seq in sequences:
        started = time.monotonic()
        await _delete_message(bus, stream, seq)
        worked += time.monotonic() - started
        if worked > 0.01:
            await asyncio.sleep(worked)
            worked = 0.0


async def _delete_message(bus: Bus, stream: str, seq: int) -> None:
    """Servers after 2.10 mark a message as deleted, and then write its file again without it."""
    try:
        await bus.jetstream(f"STREAM.MSG.DELETE.{stream}", {"seq": seq})
    except (JetStreamError, TimedOut) as error:
        gone_before = re.search("not found|no message found|EOF", str(error))
        if not gone_before and server_version(bus) > OLDEST_SERVER:
            log.warning(_INTERRUPTED, seq, stream, error)
        if isinstance(error, TimedOut) or await get_message(bus, stream, seq=seq):
            raise


def _nanoseconds(rfc3339: str) -> int:
    seconds, _, fraction = rfc3339.removesuffix("Z").partition(".")
    return from_datetime(datetime.fromisoformat(seconds)) * 1000 + int(fraction.ljust(9, "0"))
