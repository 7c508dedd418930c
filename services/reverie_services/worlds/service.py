"""Runs the one active instance of Worlds, under a lease."""

import asyncio
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import itemgetter

import structlog

from reverie.client.client import Client
from reverie.client.tasks import wait_at_most
from reverie.protocol import paging, subjects, times, worlds
from reverie.protocol.admin import Figures, ServiceStatus
from reverie.protocol.errors import Busy, InvalidInput, NotFound, Unavailable
from reverie.protocol.events import moment_of
from reverie.protocol.verb import Request
from reverie_engine import settings
from reverie_engine.embedding.models import load_model
from reverie_engine.embedding.sources import ModelSettings
from reverie_engine.hrm.tables import CLOCK_SLACK
from reverie_engine.log import state, streams, tail
from reverie_engine.log.bus import Bus
from reverie_engine.log.lease import under_lease
from reverie_engine.messages import Checkpoint
from reverie_engine.serving.server import Server
from reverie_services.worlds import events, reading, store
from reverie_services.worlds.pool import Pool
from reverie_services.worlds.review import known_by, reviewed
from reverie_services.worlds.rules import QUEUE, Rules

YIELDS_CPU = True
_REVIEW_SECONDS = 1.0
_BATCH = 64  # events between which requests are answered
_MOMENT_SECONDS = 0.1
_RECALL_SECONDS = 3.0
_OUTCOMES = ("evidence", "pooled", "discarded", "withdrawn", "ending", "set_aside")
_REBUILDING = "Worlds is rebuilding its file; try again"
_WORK = "drawing rules"
_BUILT = "built"  # among the file's positions, once it has caught up for the first time

log = structlog.get_logger()


class _Stale(Busy):
    """The file was built from streams that have since been replaced, or by a wrong clock."""

    def __init__(self) -> None:
        super().__init__(_REBUILDING)


class Worlds:
    def __init__(self, bus: Bus, pool: Pool) -> None:
        self._bus, self._pool = bus, pool
        self._publishing = asyncio.Lock()
        self._created = ""  # when the stream of decisions was
        self._corruption: sqlite3.Error | None = None  # which a request met
        self._tails = {
            stream: tail.Tail(
                bus,
                stream,
                apply,
                after=store.position(pool.database, stream),
                verify=partial(self._verify, stream),
                batch=_BATCH,
            )
            for stream, apply in ((streams.WORLDS, pool.learn), (streams.T3, pool.observe))
        }

    async def run(self) -> None:
        self._created = (await streams.stream_state(self._bus, streams.WORLDS)).created
        # Promotions and decisions first, so that a rebuild gives each rule its old id.
        async with self._tails[streams.WORLDS]:
            await self._reach(streams.WORLDS)
            async with self._tails[streams.T3], Server(self._bus, "worlds") as server:
                await server.serve_methods(self, around=self._using_the_file)
                while self._corruption is None:
                    with self._bus.problems.attempt(_WORK, Unavailable):
                        await self._reach(streams.WORLDS)
                        await self._catch_up()
                        self._pool.scrub_if_needed()
                    await asyncio.sleep(_REVIEW_SECONDS)
                raise self._corruption

    def figures(self) -> Figures:
        with self._using_the_file():
            counts = self._pool.counts()
        outcomes = {name: counts.get(name, 0) for name in _OUTCOMES}
        skipped: Figures = {"rejected": self._pool.skipped} if self._pool.skipped else {}
        return {"events": sum(counts.values())} | outcomes | skipped

    @contextmanager
    def _using_the_file(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if store.is_corrupt(error):
                self._corruption = error
                raise Busy(_REBUILDING) from None
            raise Unavailable(f"Worlds cannot use its file: {error}") from None

    async def approved_rules(self, workspace: str, request: worlds.Rules) -> worlds.RuleList:
        """Waits only a moment for observations, since other agents' may be ahead of this one's."""
        if not store.position(self._pool.database, _BUILT).seq:
            await self._catch_up()
        await self._reach(streams.WORLDS)
        behind = (await streams.head(self._bus, streams.T3)).seq - self._tails[streams.T3].position
        if 0 < behind <= _BATCH:  # else `express` checks each rule's wording with recall
            await wait_at_most(_MOMENT_SECONDS, self._reach(streams.T3))
        self._pool.expire(times.now())
        return await self._list(workspace, request)

    async def rules(self, workspace: str, request: worlds.Rules) -> worlds.RuleList:
        await self._catch_up()
        return await self._list(workspace, request)

    async def _list(self, workspace: str, request: worlds.Rules) -> worlds.RuleList:
        source = Rules(self._pool, workspace, moment_of(request.as_of, "as_of", upper=True))
        reply = worlds.RuleList([], None)
        if request.status in ("approved", "dismissed"):
            found = await self._reviewed(workspace, source.decided(), request, reply)
        else:
            found, (instructions, count) = source.established(), source.instructions(3 * QUEUE)
            worded = {name for rule in found.values() if rule.worded_by for name in rule.evidence}
            stated = {n: one for n, one in instructions.items() if worded.isdisjoint(one.evidence)}
            found = await self._reviewed(workspace, found | stated, request, reply)
            queued = [place for place in stated if place in found]
            room = QUEUE - sum(not rule.decided_at for rule in found.values()) + len(queued)
            for place in queued[max(room, 0) :]:
                del found[place]
            reply.waiting = count - len(instructions) + len(queued[max(room, 0) :])
        after = paging.position(request.cursor)
        wanted = (
            n for n in sorted(found) if n > after and request.status in (None, found[n].status)
        )
        rows = ((place, found[place]) for place in wanted)
        page, reply.cursor = paging.page(rows, request.limit, self._bus.max_payload, itemgetter(0))
        reply.rules = [rule for _, rule in page]
        return reply

    async def _reviewed(
        self,
        workspace: str,
        found: dict[int, worlds.Rule],
        request: worlds.Rules,
        reply: worlds.RuleList,
    ) -> dict[int, worlds.Rule]:
        recall = Client(self._bus, workspace, _RECALL_SECONDS, retries=False)
        try:
            if request.as_of and request.status not in ("approved", "dismissed"):
                found = await known_by(recall, found, request.as_of)
            return await reviewed(recall, found, request.as_of)
        except (Unavailable, Busy, InvalidInput) as error:
            reply.degraded.append(f"a rule's evidence may have been superseded: {error}")
            return found

    async def observations(
        self, workspace: str, request: worlds.Observations
    ) -> worlds.ObservationList:
        await self._catch_up()
        return reading.observations(self._pool, workspace, request, self._bus.max_payload)

    async def decide(self, workspace: str, request: worlds.Decide) -> worlds.Decided:
        await self._catch_up()
        group, _ = self._find(workspace, request.rule_id)
        if group is not None:
            with self._pool.database:
                self._pool.groups.promote(group, workspace, request.rule_id)
        await self._publish_promotions()
        event_id = request.event_id or str(uuid.uuid4())
        decision = events.Decision(request.rule_id, request.status, event_id)
        await self._bus.store_json(subjects.worlds("decided", workspace), decision)
        await self._reach(streams.WORLDS)
        return worlds.Decided(self._find(workspace, request.rule_id)[1])

    async def sync_worlds(self, _: str, request: Request) -> worlds.Synced:
        await self._catch_up()
        self._pool.scrub_if_needed()
        return worlds.Synced(self._tails[streams.T3].position)

    def _find(self, workspace: str, rule_id: str) -> tuple[int | None, worlds.Rule]:
        found = Rules(self._pool, workspace).find(rule_id)
        if found is None:
            raise NotFound(f"there is no rule {rule_id!r}; `rules` lists them")
        return found

    async def _catch_up(self) -> None:
        await self._reach(streams.T3)
        if self._pool.last_expiry() > times.now() + CLOCK_SLACK:
            raise _Stale
        self._pool.expire(times.now())
        if not store.position(self._pool.database, _BUILT).seq:
            with self._pool.database:
                store.advance(self._pool.database, _BUILT, Checkpoint(1))
        await self._publish_promotions()

    async def _reach(self, stream: str) -> None:
        following = self._tails[stream]
        position, head = following.position, await streams.head(self._bus, stream)
        if head.seq < position:
            raise _Stale
        following.check()
        await following.reach(head.seq)

    async def _publish_promotions(self) -> None:
        query = "SELECT workspace, event FROM promotions WHERE published = 0 LIMIT 1000"
        async with self._publishing:
            while waiting := self._pool.database.execute(query).fetchall():
                await self._bus.store(
                    [(subjects.worlds("promoted", name), event.encode()) for name, event in waiting]
                )
                await self._reach(streams.WORLDS)

    async def _verify(self, stream: str, last: Checkpoint) -> None:
        # After a restore, the promotions must again be read before the observations.
        if (await streams.stream_state(self._bus, streams.WORLDS)).created != self._created:
            raise _Stale
        if last.seq and not await streams.still_has(self._bus, stream, last):
            raise _Stale


async def run(bus: Bus) -> None:
    await streams.prepare(bus)
    path, model = settings.data_dir() / "worlds.sqlite", ModelSettings.from_environment()
    active: list[Worlds] = []

    async def status() -> ServiceStatus:
        try:
            figures: Figures = active[0].figures() if active else {"role": "standby"}
        except (Busy, Unavailable) as error:
            return ServiceStatus("worlds", False, str(error))
        return ServiceStatus("worlds", True, None, figures)

    async def serve(afresh: bool) -> None:
        with store.open_database(path, afresh=afresh) as database:
            pool = Pool(database, model.model, lambda text: load_model(model).embed([text])[0])
            active.append(Worlds(bus, pool))
            await state.put_if_changed(bus, state.WORLDS_HAS_RUN, True)
            await active[0].run()

    async def work() -> None:
        afresh = False
        while True:
            try:
                await serve(afresh)
            except (_Stale, Unavailable, sqlite3.Error, OSError) as error:
                afresh = isinstance(error, _Stale) or store.is_corrupt(error)
                if afresh:
                    log.warning("rebuilding the file", reason=str(error))
                else:
                    bus.problems.report(_WORK, str(error))
            finally:
                active.clear()
            await asyncio.sleep(_MOMENT_SECONDS if afresh else _REVIEW_SECONDS)

    def stand_by() -> None:
        bus.problems.clear(_WORK)
        store.discard_unused(path)

    async with Server(bus, "worlds") as server:
        await server.report(status, needs=[streams.WORLDS, streams.T3])
        await under_lease(bus, "worlds", work, stand_by)
