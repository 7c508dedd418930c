"""Runs the one active instance of Worlds, under a lease."""

import asyncio
import uuid
from contextlib import suppress
from functools import partial

import msgspec

from reverie import settings, times
from reverie.api import requests, worlds
from reverie.api.replies import Figures, ServiceStatus
from reverie.api.server import Server
from reverie.api.verbs import Verbs
from reverie.embedding.models import load_model
from reverie.embedding.sources import ModelSettings
from reverie.errors import Busy, NotFound, Unavailable
from reverie.log import state, streams, subjects, tail
from reverie.log.bus import Bus
from reverie.log.lease import under_lease
from reverie.log.message import Checkpoint
from reverie_services.worlds import events, reading, store
from reverie_services.worlds.pool import Pool

YIELDS_CPU = True
_REVIEW_SECONDS = 1.0
_OUTCOMES = ("evidence", "pooled", "discarded", "withdrawn", "ending", "set_aside")


class _Stale(Busy):
    """The file was built from streams that have since been replaced."""

    def __init__(self) -> None:
        super().__init__("Worlds is rebuilding its file; try again")


class Worlds:
    def __init__(self, bus: Bus, pool: Pool) -> None:
        self._bus, self._pool = bus, pool
        self._publishing = asyncio.Lock()
        self._tails = {
            stream: tail.Tail(
                bus,
                stream,
                apply,
                after=store.position(pool.database, stream),
                verify=partial(self._verify, stream),
            )
            for stream, apply in ((streams.WORLDS, pool.learn), (streams.T3, pool.observe))
        }

    async def run(self) -> None:
        # Promotions and decisions first, so that a rebuild gives each rule its old id.
        async with self._tails[streams.WORLDS]:
            await self._reach(streams.WORLDS)
            async with self._tails[streams.T3], Server(self._bus, "worlds") as server:
                await server.serve(Verbs.rules, self.rules)
                await server.serve(Verbs.observations, self.observations)
                await server.serve(Verbs.decide, self.decide)
                await server.serve(Verbs.sync_worlds, self.sync)
                while True:
                    with suppress(Unavailable):
                        await self._catch_up()
                        self._pool.scrub_if_needed()
                    await asyncio.sleep(_REVIEW_SECONDS)

    def figures(self) -> Figures:
        counts = self._pool.counts()
        return {"events": sum(counts.values())} | {name: counts.get(name, 0) for name in _OUTCOMES}

    async def rules(self, workspace: str, request: worlds.Rules) -> worlds.RuleList:
        await self._catch_up()
        return reading.rules(self._pool, workspace, request, self._bus.max_payload)

    async def observations(
        self, workspace: str, request: worlds.Observations
    ) -> worlds.ObservationList:
        await self._catch_up()
        return reading.observations(self._pool, workspace, request, self._bus.max_payload)

    async def decide(self, workspace: str, request: worlds.Decide) -> worlds.Decided:
        await self._catch_up()
        with self._pool.database:
            self._pool.gatherings.promote(
                self._find(workspace, request.rule_id)[0], workspace, request.rule_id
            )
        await self._publish_promotions()
        decision = events.Decision(
            request.rule_id, request.status, request.event_id or str(uuid.uuid4())
        )
        await self._bus.store(
            [(subjects.worlds("decided", workspace), msgspec.json.encode(decision))]
        )
        await self._reach(streams.WORLDS)
        rule = reading.rule_at(self._pool, workspace, self._find(workspace, request.rule_id))
        assert rule is not None
        return worlds.Decided(rule)

    async def sync(self, _: str, request: requests.Request) -> worlds.Synced:
        await self._catch_up()
        self._pool.scrub_if_needed()
        return worlds.Synced(self._tails[streams.T3].position)

    def _find(self, workspace: str, rule_id: str) -> tuple[int, str, str]:
        found: tuple[int, str, str] | None = self._pool.database.execute(
            "SELECT id, rule_id, status FROM gatherings "
            "WHERE rule_id = ? AND +workspace = ? AND status IS NOT NULL",
            [rule_id, workspace],
        ).fetchone()
        if found is None:
            raise NotFound(f"there is no rule {rule_id!r}; `rules` lists them")
        return found

    async def _catch_up(self) -> None:
        await self._reach(streams.T3)
        self._pool.expire(times.now())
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
        if last.seq and not await streams.still_has(self._bus, stream, last):
            raise _Stale


async def run(bus: Bus) -> None:
    await streams.prepare(bus)
    path, model = settings.data_dir() / "worlds.sqlite", ModelSettings.from_environment()
    active: list[Worlds] = []

    def status() -> ServiceStatus:
        return ServiceStatus(
            "worlds", True, None, active[0].figures() if active else {"role": "standby"}
        )

    async def work() -> None:
        afresh = False
        while True:
            with store.opened(path, afresh=afresh) as database:
                pool = Pool(database, model.model, lambda text: load_model(model).embed([text])[0])
                active.append(Worlds(bus, pool))
                try:
                    await state.put(bus, state.WORLDS_HAS_RUN, True)
                    await active[0].run()
                except _Stale:
                    afresh = True
                except Unavailable:
                    afresh = False
                    await asyncio.sleep(_REVIEW_SECONDS)
                finally:
                    active.clear()

    async with Server(bus, "worlds") as server:
        await server.report(status)
        await under_lease(bus, "worlds", work, partial(store.discard_unused, path))
