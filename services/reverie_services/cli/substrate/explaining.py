"""Which absorbs, and which agents, moved the substrate's entropy most."""

import heapq
import math
from datetime import datetime

from msgspec import Struct

from reverie.protocol.times import NEVER, to_datetime
from reverie_engine.log import streams, tail
from reverie_engine.log.bus import Bus
from reverie_engine.storage.substrate_history import starting_point
from reverie_engine.substrate.collective import Absorb, Collective


class Move(Struct):
    seq: int
    ts: datetime
    event_id: str | None
    agent_id: str
    class_index: int
    amplitude: float
    entropy_change: float


class Mover(Struct):
    agent_id: str
    absorbs: int
    entropy_change: float  # net
    moved: float  # the sum of each change's size


class Explanation(Struct):
    absorbs: list[Move]
    agents: list[Mover]


class EntropyTrace:
    """The entropy of the classes' energies, updated in constant time: ln E − Σ e·ln e / E."""

    def __init__(self, start: Collective) -> None:
        self.energies: list[float] = start.energies().tolist()
        self._total = sum(self.energies)
        self._weighted = sum(energy * math.log(energy) for energy in self.energies)

    @property
    def entropy(self) -> float:
        return math.log(self._total) - self._weighted / self._total

    def add(self, absorb: Absorb) -> float:
        """The change that the absorb makes."""
        before, old = self.entropy, self.energies[absorb.class_index]
        new = self.energies[absorb.class_index] = old + absorb.amplitude
        self._total += absorb.amplitude
        self._weighted += new * math.log(new) - old * math.log(old)
        return self.entropy - before


async def explain(bus: Bus, since: int | None, limit: int) -> Explanation:
    """Each absorb's change is against the state just before it in the log."""
    start = -NEVER + 1 if since is None else since
    collective, position = await starting_point(bus, start - 1)
    collective.until = NEVER
    trace = EntropyTrace(collective)
    largest: list[tuple[float, int, int, float, Absorb]] = []
    movers: dict[str, Mover] = {}

    def note(absorb: Absorb, ts: int, seq: int) -> None:
        change, agent = trace.add(absorb), absorb.agent_id
        if ts >= start:
            mover = movers.setdefault(agent, Mover(agent, 0, 0.0, 0.0))
            mover.absorbs += 1
            mover.entropy_change += change
            mover.moved += abs(change)
            keep = heapq.heappush if len(largest) < limit else heapq.heappushpop
            keep(largest, (abs(change), seq, ts, change, absorb))

    collective.on_absorb = note
    await tail.read(bus, streams.SUBSTRATE, collective.apply, after=position)
    moves = [
        Move(seq, to_datetime(ts), a.event_id, a.agent_id, a.class_index, a.amplitude, change)
        for _, seq, ts, change, a in sorted(largest, reverse=True)
    ]
    return Explanation(moves, heapq.nlargest(limit, movers.values(), key=lambda one: one.moved))
