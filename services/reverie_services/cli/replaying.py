"""The commands that fold the log themselves, and need no service: replay, export, snapshot."""

import argparse
import asyncio
import os
from contextlib import closing

import numpy as np
from msgspec import structs

from reverie.protocol import times
from reverie.protocol.errors import InvalidInput, Unavailable
from reverie.protocol.events import moment_of
from reverie.protocol.ids import SUBSTRATE_AGENT, is_agent
from reverie_engine import settings
from reverie_engine.embedding.embedder import Embedder
from reverie_engine.embedding.models import model_for
from reverie_engine.files import whole_file
from reverie_engine.hrm.export import accepted_events
from reverie_engine.hrm.rows import NOT_A_VERSION
from reverie_engine.hrm.tables import Hrm, Progress
from reverie_engine.hrm.view import Scope, View
from reverie_engine.log.bus import Bus, open_bus
from reverie_engine.reading import memories
from reverie_engine.storage import hrm_file, snapshots, snapshotting, substrate_history
from reverie_engine.storage.projection import Projection, current_space, logged_agents
from reverie_services.cli.options import chosen_agent
from reverie_services.cli.output import note, print_fields, print_json, print_table
from reverie_services.cli.progress import Bars, bar


async def load_agent(arguments: argparse.Namespace, **how: bool) -> tuple[Hrm, Projection]:
    agent = chosen_agent(arguments)
    assert agent is not None
    async with open_bus(arguments.nats_url) as bus:
        with closing(Bars()) as bars:
            projection = Projection(bus, await current_space(bus), bars)
            await projection.load([agent], **how)
    return projection.hrm(agent), projection


async def export(arguments: argparse.Namespace) -> None:
    hrm, _ = await load_agent(arguments, vectors=False, salvage=arguments.salvage)
    if horizon := hrm.progress.horizon:
        note(f"History before {times.format_time(horizon.ts)} has been pruned, and is not in this.")
    for event in accepted_events(hrm):
        print_json(event)


async def replay(arguments: argparse.Namespace) -> None:
    to = moment_of(arguments.to, "--to", upper=True)
    hrm, projection = await load_agent(
        arguments, from_snapshots=not arguments.from_zero, salvage=arguments.salvage
    )
    snapshot = projection.started_from.get(hrm.agent)
    if arguments.from_snapshot and not snapshot:
        note(f"{hrm.agent} has no usable snapshot, so this replayed the whole log.")
    clock = hrm.progress.clock(times.now()) if to is None else to
    if to is not None:
        view = View(hrm, clock, Scope(as_of=to))
        happened = np.pad(view.happened, (0, len(hrm.rows) - view.size))
        hrm, whole = hrm.rebuilt(happened, view.skipped, view.entries), hrm.progress
        hrm.progress = Progress(view.seq, clock_went_back=whole.clock_went_back)
        hrm.progress.horizon, hrm.progress.rollbacks = whole.horizon, whole.rollbacks
    await _embed_pending(hrm)
    stamp = "" if to is None else f"-{times.to_datetime(to):%Y%m%d-%H%M}"
    name = arguments.out or f"{hrm.agent}{stamp}.hrm"
    with whole_file(name) as file:
        file.writelines(hrm_file.encode(hrm, clock, projection.log.seq))
    if name == "-":
        return
    origin = {"file": name, "snapshot_seq": snapshot and snapshot.manifest.log_seq}
    fields = structs.asdict(memories.stats(View(hrm, clock))) | origin
    if arguments.json:
        print_json(fields)
    else:
        print_fields({field: value for field, value in fields.items() if field != "view"})


async def _embed_pending(hrm: Hrm) -> None:
    pending = (hrm.passages.count.view() == 0) & (hrm.rows.flags.view() & NOT_A_VERSION == 0)
    rows = [row for row in np.flatnonzero(pending).tolist() if not hrm.share_vectors(row)]
    if not rows:
        return

    def refused(_: str, reason: str) -> None:
        note(f"A text has no vector, and will match by keyword only: {reason}")

    try:
        with (
            closing(Embedder(model_for(hrm.space))) as embedder,
            bar("embed", len(rows), "") as shown,
        ):
            for start in range(0, len(rows), 256):
                batch = [row for row in rows[start : start + 256] if not hrm.share_vectors(row)]
                vectors = await embedder.texts([hrm.rows.content(row) for row in batch], refused)
                hrm.passages.attach(dict(zip(batch, vectors, strict=True)))
                shown.update(256)
    except Unavailable as error:
        note(f"Some memories have no vectors, and will match by keyword only: {error}")


async def snapshot(arguments: argparse.Namespace) -> None:
    keep = settings.snapshots_kept() if arguments.keep is None else arguments.keep
    interval = arguments.interval and settings.seconds(arguments.interval)
    if keep < 1 or interval == 0:
        raise InvalidInput("--keep and --interval must be more than 0")
    only = _snapshot_owner(arguments)
    os.nice(19)
    async with open_bus(arguments.nats_url) as bus:
        changes = snapshotting.ChangedAgents(bus)
        while True:
            agents = await changes.agents() if interval else set(await logged_agents(bus))
            made = await _snapshot_round(bus, agents, only, keep, if_changed=bool(interval))
            if made or not interval:
                _print_snapshots(arguments, made, "There are no events to take a snapshot of.")
            if not interval:
                return
            await asyncio.sleep(interval)


async def _snapshot_round(
    bus: Bus, agents: set[str], only: str | None, keep: int, *, if_changed: bool
) -> list[snapshots.Stored]:
    made: list[snapshots.Stored] = []
    chosen = [agent for agent in agents if is_agent(agent) and only in (None, agent)]
    with closing(Bars()) as bars:
        await snapshotting.snapshot_agents(bus, chosen, keep, made.append, bars)
    if only in (None, SUBSTRATE_AGENT):
        made += filter(None, [await substrate_history.snapshot(bus, if_changed=if_changed)])
    return made


async def list_snapshots(arguments: argparse.Namespace) -> None:
    async with open_bus(arguments.nats_url) as bus:
        stored = await snapshots.listed(bus, _snapshot_owner(arguments) or "*")
    everything = [one for agent in sorted(stored) for one in stored[agent]]
    _print_snapshots(arguments, everything, "No snapshots.")


def _snapshot_owner(arguments: argparse.Namespace) -> str | None:
    return SUBSTRATE_AGENT if arguments.agent == SUBSTRATE_AGENT else chosen_agent(arguments)


def _print_snapshots(
    arguments: argparse.Namespace, stored: list[snapshots.Stored], empty: str
) -> None:
    manifests = [one.manifest for one in stored]
    if arguments.json:
        print_json({"snapshots": manifests})
    elif manifests:
        rows = [
            (m.agent_id, m.ts, m.log_seq, m.manifest.get("wavefronts"), f"{m.size:,}")
            for m in manifests
        ]
        print_table(("agent", "taken", "log seq", "wavefronts", "bytes"), rows)
    else:
        note(empty)
    print(end="", flush=True)
