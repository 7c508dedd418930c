"""Memories as waves. A wave holds no text: only its class, which is a hash of the text."""

import math
from collections.abc import Sequence

import msgspec

from reverie.protocol import subjects
from reverie.protocol.ids import derived_id
from reverie.protocol.times import DAY, from_datetime
from reverie.protocol.views import Memory
from reverie_engine.log.bus import Bus
from reverie_engine.substrate.collective import Absorb, class_of


def wave_of(agent: str, memory: Memory) -> Absorb:
    """Its id is the same each time, so a memory counts once however often it is contributed."""
    class_index = class_of(memory.content)
    return Absorb(
        event_id=derived_id(f"absorb/{agent}/{class_index}/{memory.memory_id}"),
        ts=memory.ts.isoformat(),
        agent_id=agent,
        class_index=class_index,
        amplitude=memory.importance,
        phase=math.tau * (from_datetime(memory.occurred_at) % DAY) / DAY,
        frequency=1 + memory.arousal,
    )


async def contribute(bus: Bus, waves: Sequence[Absorb]) -> None:
    subject = subjects.substrate_event("absorb")
    await bus.store([(subject, msgspec.json.encode(wave)) for wave in waves])
