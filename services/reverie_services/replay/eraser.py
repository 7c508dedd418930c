"""Carrying an erasure or a prune through the log, T3_MEMORY and the snapshots.

Every step can be repeated, and the erasure stays open until the last. So after a crash it simply
starts again. The log's messages go after every other stream's, since it is their absence that
shows an erasure to be finished.
"""

import asyncio
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from reverie.client.client import Client
from reverie.protocol import events, subjects, t3
from reverie.protocol.decoding import decode
from reverie.protocol.erasing import ErasurePlan
from reverie.protocol.errors import InvalidInput, ReverieError
from reverie.protocol.times import NEVER
from reverie_engine.hrm.erasure import EVERYTHING, taken_key
from reverie_engine.log import state, streams, tail
from reverie_engine.log.bus import Bus
from reverie_engine.messages import Message
from reverie_engine.reading.erasure_plans import plan_of
from reverie_engine.serving.server import run_together
from reverie_engine.storage import snapshots
from reverie_engine.storage.projection import Projection, current_space
from reverie_services.replay import raft

_RECORD_SIZE = 10_000  # sequences and hashes that fit one message
_DELETIONS_A_TURN = 16
_RECALL_SECONDS = 3.0


class _Pointer(Struct):
    """Untyped, since an event that no reader accepts may hold the text all the same."""

    memory_id: Any = EVERYTHING
    producer: Any = None
    log_seq: Any = None


class Erasure:
    """One agent's. Erasures take `turns` to delete, at one shared pace."""

    def __init__(self, bus: Bus, agent: str, turns: asyncio.Lock) -> None:
        self._bus, self._agent, self._turns = bus, agent, turns
        self.took_every_snapshot = False

    async def run(self) -> int:
        """How many log messages were deleted."""
        bus = self._bus
        await streams.declare_streams(bus, [streams.SNAPSHOTS, streams.T3])
        plan = await self._recorded_plan()
        if not plan.ready:
            return 0
        await run_together(self._delete_announcements(plan), self._delete_snapshots(plan))
        await self._delete_from_log(plan)
        for stream in (streams.MEMORY, streams.T3, streams.SNAPSHOTS):
            await raft.compact_log(bus, stream)
        if plan.erased is not None and await state.get(bus, state.WORLDS_HAS_RUN, bool):
            await Client(bus, None).sync_worlds()
        await bus.store_json(self._subject("erased"), events.ErasedEvent(completed=plan.through))
        return len(plan.doomed)

    async def _plan(self, loaded: Projection | None) -> tuple[ErasurePlan, Projection | None]:
        """Recall's, unless it is away or the plan is large. Then the agent is loaded, once."""
        if loaded is None:
            with suppress(ReverieError):
                recall = Client(self._bus, self._agent, _RECALL_SECONDS, retries=False)
                return await recall.erasure_plan(), None
            loaded = Projection(self._bus, await current_space(self._bus))
            await loaded.load([self._agent])
        else:
            loaded = await loaded.advanced(self._agent)
        return plan_of(loaded.hrm(self._agent), loaded.log.seq), loaded

    async def _recorded_plan(self) -> ErasurePlan:
        """The plan, once the log names all that it deletes.

        A copy of an erased event may arrive while the record is written, so this looks again.
        """
        named: set[int] = set()
        loaded = None
        while True:
            plan, loaded = await self._plan(loaded)
            sequences = [seq for seq in plan.doomed if seq not in named]
            if not sequences:
                return plan
            hashes = [bytes.fromhex(plan.doomed[seq]) for seq in sequences if plan.doomed[seq]]
            hashes += map(taken_key, plan.taken)
            for start in range(0, max(len(sequences), len(hashes)), _RECORD_SIZE):
                part = slice(start, start + _RECORD_SIZE)
                record = events.ErasedEvent(sequences[part], packed_hashes=b"".join(hashes[part]))
                await self._bus.store_json(self._subject("erased"), record)
            named.update(sequences)

    async def _delete_announcements(self, plan: ErasurePlan) -> None:
        if plan.erased is not None:
            await self._delete(streams.T3, await self._announcements(plan))

    async def _delete_snapshots(self, plan: ErasurePlan) -> None:
        stored = (await snapshots.listed(self._bus, self._agent)).get(self._agent, [])
        clean = [own for own in stored if own.manifest.log_seq >= plan.last_erasure]
        self.took_every_snapshot |= bool(stored and not clean)
        await snapshots.prune(self._bus, self._agent, clean, thorough=True)

    async def _delete_from_log(self, plan: ErasurePlan) -> None:
        if plan.stand_ins:
            # Once stand-ins take events' places, a duplicate of one is no longer known as such.
            idle = await self._changing_nothing(plan)
            await self._delete(streams.MEMORY, sorted(idle, reverse=True))
            await self._store_stand_ins(plan.stand_ins)
        # Newest first: whatever a crash leaves is then a history that could have been.
        await self._delete(streams.MEMORY, sorted(plan.doomed, reverse=True))

    async def _delete(self, stream: str, sequences: list[int]) -> None:
        for start in range(0, len(sequences), _DELETIONS_A_TURN):
            async with self._turns:
                some = sequences[start : start + _DELETIONS_A_TURN]
                await streams.delete_messages(self._bus, stream, some)

    async def _changing_nothing(self, plan: ErasurePlan) -> set[int]:
        """The doomed messages that were never applied, but for an earlier prune's stand-ins."""
        idle = {seq for seq, key in plan.doomed.items() if not key}

        def spare(messages: list[Message]) -> None:
            idle.difference_update(message.seq for message in messages)

        subject = self._subject("stand_in")
        await tail.read(self._bus, streams.MEMORY, spare, subject=subject, bodies=False)
        return idle

    async def _store_stand_ins(self, owed: list[events.StandInEvent]) -> None:
        """Versions first: a blank with none after it would leave a `revise` nothing to change."""
        subject = self._subject("stand_in")
        for some in ([one for one in owed if one.version], [one for one in owed if one.blank]):
            await self._bus.store([(subject, msgspec.json.encode(one)) for one in some])

    async def _announcements(self, plan: ErasurePlan) -> list[int]:
        """The T3 messages, from any producer, that were written for what is erased or pruned."""
        found: list[int] = []

        def collect(messages: list[Message]) -> None:
            found.extend(message.seq for message in messages if _is_doomed(message, plan))

        written = subjects.t3("written", self._agent)
        await tail.read(self._bus, streams.T3, collect, subject=written)
        return found

    def _subject(self, kind: str) -> str:
        return subjects.memory_event(self._agent, kind)


def _is_doomed(message: Message, plan: ErasurePlan) -> bool:
    try:
        event = decode(message.data, _Pointer)
    except InvalidInput:
        event = _Pointer()
    is_ours = event.producer == t3.PRODUCER and isinstance(event.log_seq, int)
    log_seq = event.log_seq if is_ours else NEVER
    for name in (str(event.memory_id), EVERYTHING):
        if plan.erased and name in plan.erased:
            seq, stored_at = plan.erased[name]
            # Recall may announce a version after the erase that ended it was stored.
            if log_seq < seq or message.stored_ns // 1000 <= stored_at:
                return True
    return log_seq in plan.doomed
