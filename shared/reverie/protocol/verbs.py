"""The table of verbs. NATS endpoints, both clients, the CLI, HTTP and MCP are all made from it.

Each verb is declared beside its request and its reply.
"""

from typing import Any

from reverie.protocol import (
    admin,
    consolidation,
    constellation,
    erasing,
    reads,
    searching,
    simulation,
    upkeep,
    worlds,
    writes,
)
from reverie.protocol.verb import ReadVerb, Verb


class Verbs(
    writes.WriteVerbs,
    reads.ReadVerbs,
    upkeep.UpkeepVerbs,
    erasing.ErasingVerbs,
    searching.SearchVerbs,
    constellation.ConstellationVerbs,
    simulation.SimulationVerbs,
    consolidation.ConsolidationVerbs,
    worlds.WorldsVerbs,
    admin.AdminVerbs,
):
    pass


VERBS: dict[str, Verb[..., Any]] = {
    name: verb
    for group in Verbs.__bases__
    for name, verb in vars(group).items()
    if isinstance(verb, Verb)
}
READ_VERBS = {name: verb for name, verb in VERBS.items() if isinstance(verb, ReadVerb)}
