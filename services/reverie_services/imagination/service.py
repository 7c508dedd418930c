"""Answers `imagine`, and imagines for idle agents."""

import random
import time
from itertools import combinations

from reverie.client.client import Client
from reverie.protocol import events, times
from reverie.protocol.ids import derived_id, pair_key
from reverie.protocol.simulation import UNKNOWN, Episode, EpisodesReply, Imagine, Scenario
from reverie.protocol.verbs import Verbs
from reverie_engine import settings
from reverie_engine.log.bus import Bus
from reverie_engine.serving.idle_jobs import when_idle
from reverie_engine.serving.server import Server
from reverie_engine.serving.simulation_run import append, synthetic_expiry

Pair = tuple[Episode, Episode]


def eligible_pairs(recent: EpisodesReply) -> list[Pair]:
    """Earliest first. Saying the same thing twice does not make two episodes."""
    known: dict[str, Episode] = {}
    for episode in recent.episodes:
        if episode.category != UNKNOWN:
            known.setdefault(episode.content, episode)
    return list(combinations(known.values(), 2))


def key_of(pair: Pair) -> str:
    return pair_key(pair[0].content, pair[1].content)


def scenario_of(pair: Pair) -> str:
    return f'What if we combined "{pair[0].content}" with "{pair[1].content}"?'


async def imagine(client: Client, request: Imagine) -> Scenario:
    recent = await client.episodes(request.pool)
    if not (pairs := eligible_pairs(recent)):
        return Scenario(None, None, [], recent.view.seq)
    if request.strategy == "novel":
        pair = min(pairs, key=lambda pair: recent.counts.get(key_of(pair), 0))
    elif request.strategy == "sampled":
        pair = random.Random(request.seed).choice(pairs)
    else:
        pair = pairs[0]
    sources = [episode.memory_id for episode in pair]
    counted = await client.pairing(key_of(pair), sources, recent.view.seq, request.event_id)
    return Scenario(scenario_of(pair), 1 / counted.count, sources, counted.seq)


class Daydreams:
    """One new pair a turn, stored as a simulated memory, until no pair is new."""

    def __init__(self) -> None:
        self._interval = settings.imagine_interval()
        self._next_turn: dict[str | None, float] = {}

    async def turn(self, client: Client, _: str) -> bool:
        now = time.monotonic()
        if now < self._next_turn.get(client.agent_id, now):
            return False
        recent = await client.episodes()
        new = [pair for pair in eligible_pairs(recent) if key_of(pair) not in recent.counts]
        if not new:
            self._next_turn.pop(client.agent_id, None)
            return True
        self._next_turn[client.agent_id] = now + self._interval
        sources, basis = [episode.memory_id for episode in new[0]], recent.view.seq
        name = derived_id(f"imagined/{key_of(new[0])}/{basis}")
        memory = events.RememberEvent(
            scenario_of(new[0]),
            basis_seq=basis,
            event_id=f"{name}/memory",
            source=events.SELF_IMAGINATION,
            simulated=True,
            derived_from=sources,
            expires_at=synthetic_expiry(times.now()),
        )
        count = events.ImaginedEvent(key_of(new[0]), sources, basis_seq=basis, event_id=name)
        await append(client, [count, memory])
        return False


async def run(bus: Bus) -> None:
    async with Server(bus, "imagination") as server:
        await server.serve(
            Verbs.imagine, lambda agent, request: imagine(Client(bus, agent), request)
        )
        await server.report()
        await when_idle(bus, "imagine", Daydreams().turn)
