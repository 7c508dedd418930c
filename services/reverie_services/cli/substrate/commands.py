"""Each of the commands."""

import argparse

import msgspec
import numpy as np
from msgspec import structs

from reverie.protocol import times
from reverie.protocol.admin import SubstrateStatus
from reverie.protocol.events import moment_of
from reverie_engine.files import whole_file
from reverie_engine.hrm.view import View
from reverie_engine.log import streams
from reverie_engine.log.bus import open_bus
from reverie_engine.reading.views import memories_in
from reverie_engine.storage import substrate_history
from reverie_engine.substrate.collective import CLASSES
from reverie_services.cli.output import print_fields, print_json, print_result, print_table
from reverie_services.cli.progress import Bars
from reverie_services.cli.replaying import load_agent
from reverie_services.cli.substrate import contributing, explaining


async def init(arguments: argparse.Namespace) -> None:
    async with open_bus(arguments.nats_url) as bus:
        await streams.declare_streams(bus)
        await substrate_history.mark(bus, "anchor_seed", anchors=CLASSES)
    _print_status(arguments, await _status_at(arguments, None))


async def status(arguments: argparse.Namespace) -> None:
    at = moment_of(arguments.at, "--at", upper=True)
    _print_status(arguments, await _status_at(arguments, at))


async def restore(arguments: argparse.Namespace) -> None:
    state = await _status_at(arguments, moment_of(arguments.to, "--to", upper=True))
    if arguments.out:
        with whole_file(arguments.out) as file:
            file.write(msgspec.json.encode(state))
    _print_status(arguments, state)


async def backfill(arguments: argparse.Namespace) -> None:
    hrm, _ = await load_agent(arguments, vectors=False)
    view = View(hrm, times.now())
    facts = np.flatnonzero(view.facts)
    absorbed = 0
    async with open_bus(arguments.nats_url) as bus:
        collective, _ = await substrate_history.load(bus, observer=Bars())
        for start in range(0, len(facts), 1000):
            memories = memories_in(view, facts[start : start + 1000])
            waves = [contributing.wave_of(hrm.agent, memory) for memory in memories]
            new = [wave for wave in waves if not collective.has(wave)]
            await contributing.contribute(bus, new)
            absorbed += len(new)
    report = {"absorbed": absorbed, "already_there": len(facts) - absorbed}
    (print_json if arguments.json else print_fields)(report)


async def explain(arguments: argparse.Namespace) -> None:
    async with open_bus(arguments.nats_url) as bus:
        since = moment_of(arguments.since, "--since")
        found = await explaining.explain(bus, since, max(arguments.limit, 1))
    moves = [
        (m.seq, m.ts, m.agent_id, m.class_index, m.amplitude, f"{m.entropy_change:+.5f}")
        for m in found.absorbs
    ]
    header = ("seq", "time", "agent", "class", "amplitude", "entropy change")
    print_result(arguments, found, header, moves)
    if not arguments.json:
        movers = [
            (a.agent_id, a.absorbs, f"{a.moved:.5f}", f"{a.entropy_change:+.5f}")
            for a in found.agents
        ]
        print()
        print_table(("agent", "absorbs", "moved", "net change"), movers)


async def _status_at(arguments: argparse.Namespace, at: int | None) -> SubstrateStatus:
    async with open_bus(arguments.nats_url) as bus:
        return (await substrate_history.load(bus, at, Bars()))[0].status()


def _print_status(arguments: argparse.Namespace, state: SubstrateStatus) -> None:
    if arguments.json:
        print_json(state)
    else:
        print_fields({name: v for name, v in structs.asdict(state).items() if name != "energies"})
