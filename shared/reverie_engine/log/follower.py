"""Keeping a projection up with a log, and never serving one whose log is no longer whole.

Each read, and a check every second, looks at the stream's state. If it has changed other than by
growing, the log is audited; on any doubt the projection is dropped and loaded again.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import structlog

from reverie.client.tasks import wait_at_most
from reverie.protocol.admin import STARTING
from reverie.protocol.errors import Damaged, ReverieError, Unavailable
from reverie_engine.log import integrity, streams
from reverie_engine.log.bus import NO_STREAM, Bus, unless_refused
from reverie_engine.log.tail import Apply, Tail
from reverie_engine.messages import Checkpoint

_WATCH_SECONDS = 1.0
log = structlog.get_logger()


class _Reload(Exception):
    """The projection may no longer match the log. Loading it again tells whether that is damage."""


class Follower:
    """`load` audits the log, builds a new projection and returns its position. `apply` goes on."""

    def __init__(
        self,
        bus: Bus,
        stream: str,
        load: Callable[[], Awaitable[Checkpoint]],
        apply: Apply,
        expects_deletions: Callable[[], bool] = lambda: False,
    ) -> None:
        self.problem: str | None = STARTING
        self._bus, self._stream, self._load, self._apply = bus, stream, load, apply
        self._expects_deletions = expects_deletions
        self._tail: Tail | None = None
        self._failure: ReverieError | None = None
        self._settled = asyncio.Event()  # there is a tail or a failure
        self._doubted = asyncio.Event()
        self._inspecting = asyncio.Lock()
        self._created, self._head = "", 0
        self._audited: tuple[int, int, int] | None = None

    @property
    def lag(self) -> int:
        """How far the projection is behind the log as it was last seen."""
        return max(0, self._head - self._tail.position) if self._tail else 0

    @property
    def read_failure(self) -> str | None:
        """Why new messages do not reach the projection, once that has lasted."""
        return self._tail.failure if self._tail else None

    async def run(self) -> None:
        while True:
            try:
                await self._follow()
            except _Reload:
                self._failure, self.problem = None, STARTING
            except (Damaged, Unavailable) as error:
                if str(error) != self.problem:
                    log.error("not serving", reason=str(error))
                self._failure, self.problem = error, str(error)
                self._settled.set()
                await asyncio.sleep(_WATCH_SECONDS)

    async def loaded(self) -> Tail:
        """The tail, once there is a whole projection."""
        while True:
            await self._settled.wait()
            if self._tail is not None:
                return self._tail
            if self._failure is not None:
                raise self._failure.with_traceback(None)

    async def fresh(self) -> int:
        """The log's last sequence, once the projection has everything up to it."""
        while True:
            tail = await self.loaded()
            try:
                last_seq = await self._inspect(tail, urgent=True)
                await tail.reach(last_seq)
                return last_seq
            except _Reload:
                self._retire(tail)

    async def reach(self, seq: int) -> None:
        """As `fresh`, for a sequence that the caller has just stored."""
        if (tail := self._tail) is not None:
            with suppress(_Reload):  # `fresh` waits for the new projection
                await tail.reach(seq)
                return
        await self.fresh()

    def reload(self) -> None:
        if self._tail:
            self._retire(self._tail)

    def _retire(self, tail: Tail) -> None:
        if self._tail is tail:
            self._tail = None
            self._settled.clear()
            self._doubted.set()

    async def _follow(self) -> None:
        self._created, self._audited = (await self._state()).created, None
        position = await self._load()
        tail = Tail(self._bus, self._stream, self._apply, after=position, verify=self._verify)
        noted = None
        async with tail:
            self._tail, self._failure, self.problem = tail, None, None
            self._doubted.clear()
            self._settled.set()
            try:
                while self._tail is tail:
                    tail.check()
                    with self._bus.problems.attempt(f"checking {self._stream}", Unavailable):
                        await self._inspect(tail, urgent=False)
                        last = tail.last
                        if last != noted:
                            await integrity.note_position(self._bus, self._stream, last)
                            noted = last
                    await wait_at_most(_WATCH_SECONDS, self._doubted.wait())
                raise _Reload
            finally:
                self._retire(tail)
                if tail.last != noted:
                    with suppress(Unavailable):  # the last note, a second older, will do
                        await integrity.note_position(self._bus, self._stream, tail.last)

    async def _inspect(self, tail: Tail, *, urgent: bool) -> int:
        """The log's last sequence, after an audit if it has changed other than by growing."""
        position = tail.position
        try:
            found = await self._state()
        except Damaged:
            raise _Reload from None
        if found.created != self._created or found.last_seq < position:
            raise _Reload
        self._head = found.last_seq
        signs = (found.first_seq, found.deleted, self._bus.nats.stats["reconnects"])
        # While an erasure deletes messages, only the periodic inspection pays for audits.
        if signs != self._audited and not (urgent and self._expects_deletions()):
            async with self._inspecting:
                if signs != self._audited:
                    await self._verify(tail.last)
                    try:
                        await integrity.audit(self._bus, self._stream)
                    except Damaged:
                        raise _Reload from None
                    self._audited = signs
        return found.last_seq

    async def _verify(self, last: Checkpoint) -> None:
        found = await streams.stream_state(self._bus, self._stream)
        replaced = found.created != self._created
        if replaced or not await integrity.continues(self._bus, self._stream, last):
            raise _Reload

    async def _state(self) -> streams.StreamState:
        with unless_refused(NO_STREAM):
            return await streams.stream_state(self._bus, self._stream)
        raise Damaged(
            f"the log {self._stream} is gone. Restore a backup, or run `reverie events "
            "accept-loss` to start again from nothing"
        )
