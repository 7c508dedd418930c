"""The steps that wander and dream share: gathering seeds from recall, and writing results back."""

import secrets
import uuid
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from reverie.client.client import Client
from reverie.protocol import events, times
from reverie.protocol.errors import Rejected
from reverie.protocol.ids import code_of, derived_id
from reverie.protocol.simulation import Prompted, ShortlistReply
from reverie.protocol.views import Memory, view_fields
from reverie.protocol.writes import Appended
from reverie_engine import settings
from reverie_engine.simulation.seeds import Mix, Mode, mix

MIN_FACTS = 3  # with fewer, there is nothing remote to reach for


class SimulationRun:
    """One run. The same seed, clock and state give the same run."""

    def __init__(
        self, client: Client, request: Prompted, mode: Mode, seed: int, gathered: ShortlistReply
    ) -> None:
        self.client, self.gathered, self.seed = client, gathered, seed
        self.prompt = request.prompt
        self.rng = np.random.default_rng(seed)
        self.rows = gathered.rows if gathered.facts >= MIN_FACTS else []
        self.mix: Mix = mix(self.rows, times.from_datetime(gathered.view.at), mode, request)
        self.mix.step["seed"] = seed
        if getattr(request, "persist", False):
            self.run_id = derived_id(f"{mode.name}/{request.event_id or uuid.uuid4()}")
        else:
            self.run_id = derived_id(
                repr((client.agent_id, mode, seed, request.prompt, gathered.view))
            )

    @classmethod
    async def begin(cls, client: Client, request: Prompted, mode: Mode) -> "SimulationRun":
        seed = request.seed
        if seed is None:  # JSON numbers are exact up to 2^53
            seed = code_of(request.event_id) % 2**53 if request.event_id else secrets.randbits(53)
        view: dict[str, Any] = view_fields(request) | {
            "allow_future": mode.speculative,
            "include_synthetic": mode.speculative and request.include_synthetic is not False,
        }
        gathered = await client.shortlist(
            prompt=request.prompt, seed=seed, heavy=not mode.speculative, **view
        )
        return cls(client, request, mode, seed, gathered)

    def synthetic(self, name: str, content: str, sources: Sequence[Memory]) -> events.RememberEvent:
        """A simulated memory at the simulation clock. It invents no importance of its own."""
        return events.RememberEvent(
            content,
            memory_id=derived_id(f"{self.run_id}/{name}"),
            simulated=True,
            derived_from=[source.memory_id for source in sources],
            importance=max(source.importance for source in sources),
            arousal=max(source.arousal for source in sources),
            occurred_at=times.format_time(self.mix.clock),
            expires_at=synthetic_expiry(self.mix.clock),
        )

    async def record(
        self, results: Sequence[events.JournalEvent | events.RememberEvent]
    ) -> Appended:
        """Stores the run's events. A retry of the same run stores none again."""
        for index, event in enumerate(results):
            name = event.phase if isinstance(event, events.DreamEvent) else index
            event.event_id, event.basis_seq = f"{self.run_id}/{name}", self.gathered.view.seq
        return await append(self.client, results)


def synthetic_expiry(occurred_at: int) -> str | None:
    lifetime = settings.synthetic_lifetime()
    start = max(times.now(), occurred_at - times.DAY)
    return times.format_time(start + round(lifetime * times.SECOND)) if lifetime else None


def as_rows(results: Sequence[events.Event]) -> list[Any]:
    return [{"kind": events.kind_of(one)} | msgspec.to_builtins(one) for one in results]


async def append(client: Client, results: Sequence[events.Event]) -> Appended:
    appended = await client.append(as_rows(results))
    if appended.rejected:
        raise Rejected(f"the result was not kept: {next(iter(appended.rejected.values()))}")
    return appended
