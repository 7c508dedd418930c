"""`reverie events`: the streams and the log."""

import argparse

from reverie.protocol.errors import Damaged
from reverie_engine.log import streams
from reverie_engine.log.bus import open_bus
from reverie_engine.serving.status import service_status
from reverie_services.cli import time_machine
from reverie_services.cli.options import Commands, add_agent, add_command, add_group, client_for
from reverie_services.cli.output import print_json, print_table
from reverie_services.cli.replies import print_reply


def register(commands: Commands) -> None:
    group = add_group(commands, "events", "Work with the streams and the log")
    add_command(group, "init", "Create the streams that are missing", init)
    add_agent(
        add_command(group, "rejected", "List skipped events, and why", rejected), required=False
    )
    time_machine.register_events(group)
    add_command(group, "accept-loss", "Go on with what is left of a damaged log", accept_loss)


async def accept_loss(arguments: argparse.Namespace) -> None:
    from reverie_engine.log import integrity

    accepted = []
    async with open_bus(arguments.nats_url) as bus:
        await streams.declare_streams(bus)
        for stream in integrity.LOGS:
            try:
                await integrity.audit(bus, stream)
            except Damaged:
                await integrity.accept_loss(bus, stream)
                accepted.append(stream)
    if arguments.json:
        print_json({"accepted": accepted})
    else:
        print(
            f"Going on with what is left of {' and '.join(accepted)}." if accepted else "No loss."
        )


async def init(arguments: argparse.Namespace) -> None:
    async with open_bus(arguments.nats_url) as bus:
        created = await streams.declare_streams(bus)
    if arguments.json:
        print_json({"streams": list(streams.SUBJECTS), "created": created})
        return
    print_table(
        ("stream", "state", "subjects"),
        (
            (name, "created" if name in created else "exists", subjects)
            for name, subjects in streams.SUBJECTS.items()
        ),
    )


async def rejected(arguments: argparse.Namespace) -> None:
    async with client_for(arguments) as client:
        next_page = client.rejected if client.agent_id else client.all_rejected
        everything = await next_page()
        while everything.cursor:
            page = await next_page(cursor=everything.cursor)
            everything.rejected += page.rejected
            everything.cursor = page.cursor
        if not client.agent_id and (await service_status(client.connection, "substrate")).ready:
            everything.rejected += (await client.substrate_rejected()).rejected
    if arguments.json:
        print_json(everything)
    else:
        print_reply(everything)
