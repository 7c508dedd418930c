"""Carrying an erasure or a prune through the log, T3_MEMORY and the snapshots.

Every step can be repeated, and the erasure stays open until the last. So after a crash it simply
starts again. The log's messages go after every other stream's, since it is their absence that
shows an erasure to be finished.
"""

import asyncio
from contextlib import suppress

import msgspec
import numpy as np

from reverie.client.client import Client
from reverie.protocol import events, subjects, t3
from reverie.protocol.decoding import decode
from reverie.protocol.errors import InvalidInput
from reverie.protocol.times import NEVER
from reverie_engine.hrm import stand_ins
from reverie_engine.hrm.erasure import EVERYTHING, taken_key
from reverie_engine.hrm.rows import ERASE, PRUNED
from reverie_engine.hrm.tables import Hrm
from reverie_engine.log import state, streams, tail
from reverie_engine.log.bus import Bus
from reverie_engine.messages import Message
from reverie_engine.storage import snapshots
from reverie_engine.storage.projection import Projection, current_space
from reverie_engine.storage.snapshotting import snapshot_agent
from reverie_services.replay import raft

_RECORD_SIZE = 10_000  # sequences and hashes that fit one message
_DELETIONS_A_TURN = 16


async def erase(bus: Bus, agent: str, keep: int, turns: asyncio.Lock) -> int:
    """How many log messages were deleted. Erasures take `turns` to delete, at one shared pace."""

    async def delete(stream: str, sequences: list[int]) -> None:
        for start in range(0, len(sequences), _DELETIONS_A_TURN):
            async with turns:
                some = sequences[start : start + _DELETIONS_A_TURN]
                await streams.delete_messages(bus, stream, some)

    await streams.declare_streams(bus, [streams.SNAPSHOTS, streams.T3])
    projection = Projection(bus, await current_space(bus))
    await projection.load([agent])
    projection, doomed = await _record_doomed(projection, agent)
    hrm = projection.hrm(agent)
    erase_rows = _open_erases(hrm)
    # Once recall has announced the erase itself, no vector of the memory can follow.
    if not hrm.progress.erasures or not all(hrm.announced.values[row] for row in erase_rows):
        return 0
    if erase_rows:
        await delete(streams.T3, await _announcements(bus, hrm, erase_rows, doomed))
    stored = (await snapshots.listed(bus, agent)).get(agent, [])
    clean = [own for own in stored if own.manifest.log_seq >= hrm.progress.last_erasure]
    await snapshots.prune(bus, agent, clean, thorough=True)
    if hrm.progress.stand_ins_owed:
        # Once stand-ins take events' places, a duplicate of one would no longer be known as such.
        idle = await _changing_nothing(bus, hrm)
        await delete(streams.MEMORY, sorted(idle & doomed, reverse=True))
        await _store_stand_ins(bus, hrm)
    # Newest first: whatever a crash leaves is then a history that could have been.
    await delete(streams.MEMORY, sorted(doomed, reverse=True))
    for stream in (streams.MEMORY, streams.T3, streams.SNAPSHOTS):
        await raft.compact_log(bus, stream)
    if erase_rows and await state.get(bus, state.WORLDS_HAS_RUN, bool):
        await Client(bus, None).sync_worlds()
    done = events.ErasedEvent(completed=projection.log.seq)
    await bus.store_json(subjects.memory_event(agent, "erased"), done)
    if stored and not clean:  # so that the next start is as quick as before
        await snapshot_agent(await projection.advanced(agent), agent, keep)
    return len(doomed)


def _open_erases(hrm: Hrm) -> list[int]:
    rows = np.flatnonzero(hrm.rows.flags.view() & ERASE).tolist()
    return [row for row in rows if hrm.rows.seq.values[row] in hrm.progress.erasures]


async def _record_doomed(projection: Projection, agent: str) -> tuple[Projection, set[int]]:
    """The projection and the sequences to delete, once the log names them all.

    A copy of an erased event may arrive while the record is written, so this looks again.
    """
    named: set[int] = set()
    while True:
        hrm = projection.hrm(agent)
        doomed = {seq: key for own in hrm.progress.erasures.values() for seq, key in own.items()}
        sequences = [seq for seq in doomed if seq not in named]
        if not sequences:
            return projection, named
        erases = [row for row in _open_erases(hrm) if not hrm.rows.flags.values[row] & PRUNED]
        taken = [name for row in erases for name in hrm.rows.record(row).derived_from]
        hashes = [bytes.fromhex(doomed[seq]) for seq in sequences if doomed[seq]]
        hashes += map(taken_key, taken)
        for start in range(0, max(len(sequences), len(hashes)), _RECORD_SIZE):
            part = slice(start, start + _RECORD_SIZE)
            record = events.ErasedEvent(sequences[part], packed_hashes=b"".join(hashes[part]))
            await projection.bus.store_json(subjects.memory_event(agent, "erased"), record)
        named.update(sequences)
        projection = await projection.advanced(agent)


async def _changing_nothing(bus: Bus, hrm: Hrm) -> set[int]:
    """The doomed messages that were never applied, but for the stand-ins of an earlier prune."""
    idle = {seq for own in hrm.progress.erasures.values() for seq, key in own.items() if not key}

    def spare(messages: list[Message]) -> None:
        idle.difference_update(message.seq for message in messages)

    subject = subjects.memory_event(hrm.agent, "stand_in")
    await tail.read(bus, streams.MEMORY, spare, subject=subject, bodies=False)
    return idle


async def _store_stand_ins(bus: Bus, hrm: Hrm) -> None:
    """Versions first: a blank with no version after it would leave a `revise` nothing to change."""
    owed, subject = stand_ins.owed(hrm), subjects.memory_event(hrm.agent, "stand_in")
    for some in ([one for one in owed if one.version], [one for one in owed if one.blank]):
        await bus.store([(subject, msgspec.json.encode(one)) for one in some])


async def _announcements(bus: Bus, hrm: Hrm, erase_rows: list[int], doomed: set[int]) -> list[int]:
    """The T3 messages, from any producer, that were written for what is erased or pruned."""
    rows = hrm.rows
    records = {row: rows.record(row) for row in erase_rows}
    erased = {
        name: row
        for row, own in records.items()
        for name in (own.memory_id, *own.derived_from)
        if name != EVERYTHING or not rows.flags.values[row] & PRUNED
    }
    found = []

    def collect(messages: list[Message]) -> None:
        for message in messages:
            event = _fields_of(message)
            memory_id = str(event.get("memory_id", EVERYTHING))
            row = max(erased.get(memory_id, -1), erased.get(EVERYTHING, -1))
            log_seq = event.get("log_seq") if event.get("producer") == t3.PRODUCER else None
            log_seq = log_seq if isinstance(log_seq, int) else NEVER
            # Recall may announce a version after the erase that ended it was stored.
            ended = row >= 0 and log_seq < rows.seq.values[row]
            earlier = row >= 0 and message.stored_ns // 1000 <= rows.stored_at.values[row]
            if ended or earlier or log_seq in doomed:
                found.append(message.seq)

    await tail.read(bus, streams.T3, collect, subject=subjects.t3("written", hrm.agent))
    return found


def _fields_of(message: Message) -> dict[str, object]:
    """Untyped, since an event that no reader accepts may hold the text all the same."""
    with suppress(InvalidInput):
        return decode(message.data, dict[str, object])
    return {}
