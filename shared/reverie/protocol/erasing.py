"""What replay asks of recall, so that it need not load an agent to erase a little of it."""

from msgspec import Struct

from reverie.protocol.events import StandInEvent
from reverie.protocol.verb import Request, Verb


class ErasurePlan(Struct):
    """All that an agent's open erasures have to delete."""

    through: int  # it covers those that began up to this sequence
    last_erasure: int
    ready: bool  # there is one, and recall has announced it, so no vector of it can follow
    doomed: dict[int, str]  # sequences, each with the hash of its event id if that was applied
    taken: list[str]  # the memories that go with their sources
    # For each memory, or "" for all, its erase's sequence and store time. None if no row was hit.
    erased: dict[str, tuple[int, int]] | None
    stand_ins: list[StandInEvent]


class ErasingVerbs:
    erasure_plan = Verb(Request, ErasurePlan, "Say what open erasures delete", "internal")
