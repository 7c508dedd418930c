"""`reverie events`: the streams and the log."""

import argparse

from reverie.protocol.errors import Damaged
from reverie_engine.log import integrity, streams
from reverie_engine.log.bus import open_bus
from reverie_engine.serving.status import service_status
from reverie_engine.text.quoting import json_text
from reverie_services.cli.options import client_for
from reverie_services.cli.output import print_json, print_result
from reverie_services.cli.replies import print_reply


async def accept_loss(arguments: argparse.Namespace) -> None:
    accepted = []
    async with open_bus(arguments.nats_url) as bus:
        await streams.declare_streams(bus)
        for stream in integrity.LOGS:
            try:
                await integrity.audit(bus, stream)
            except Damaged:
                await integrity.accept_loss(bus, stream)
                accepted.append(stream)
    said = f"Going on with what is left of {' and '.join(accepted)}." if accepted else "No loss."
    print(json_text({"accepted": accepted}) if arguments.json else said)


async def init(arguments: argparse.Namespace) -> None:
    async with open_bus(arguments.nats_url) as bus:
        created = await streams.declare_streams(bus)
    rows = [
        (name, "created" if name in created else "exists", subjects)
        for name, subjects in streams.SUBJECTS.items()
    ]
    result = {"streams": list(streams.SUBJECTS), "created": created}
    print_result(arguments, result, ("stream", "state", "subjects"), rows)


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
    (print_json if arguments.json else print_reply)(everything)
