"""`reverie mcp`. Standard output carries the protocol and nothing else."""

import argparse
import asyncio
import json
from contextlib import AsyncExitStack
from typing import Any

from mcp.server.stdio import stdio_server

from reverie import Client, InvalidInput, Unavailable, connect
from reverie.client.tasks import abandon
from reverie.environment import chosen_url
from reverie.protocol.verb import Verb
from reverie_engine.serving.mcp_tools.server import tool_server
from reverie_services.cli import launching
from reverie_services.cli.options import chosen_agent


class Backend:
    """Connects in the background, so that the handshake waits neither for a start nor a model."""

    def __init__(self, arguments: argparse.Namespace, stack: AsyncExitStack) -> None:
        self._arguments, self._stack = arguments, stack
        self._agent = chosen_agent(arguments)
        self._connecting = asyncio.create_task(self._connect())

    async def client(self, _: object, agent: str | None, verb: Verb[..., Any]) -> Client:
        if agent not in (None, self._agent):
            raise InvalidInput(f"this server is for the agent {self._agent} alone")
        attempt = self._connecting
        if attempt.done() and (
            attempt.exception() or not attempt.result().connection.nats.is_connected
        ):
            self._connecting = asyncio.create_task(self._connect())
        return await asyncio.shield(self._connecting)

    async def _connect(self) -> Client:
        url = chosen_url(self._arguments.nats_url)
        if not url:
            from reverie_services.cli.local.commands import join_or_start

            url = await join_or_start(self._arguments.data_dir)
        try:
            return await self._stack.enter_async_context(
                connect(url, agent=self._arguments.agent, user=self._arguments.user)
            )
        except OSError as error:
            raise Unavailable(str(error)) from None

    def stop(self) -> None:
        abandon(self._connecting)


async def run(arguments: argparse.Namespace) -> None:
    if arguments.print_config:
        command, variables = launching.command_for("mcp", arguments)
        entry = {"command": command[0], "args": command[1:], "env": variables}
        print(json.dumps({"mcpServers": {"reverie": entry}}, indent=2))
        return
    launching.load_secrets(arguments)
    async with AsyncExitStack() as stack:
        backend = Backend(arguments, stack)
        stack.callback(backend.stop)
        server = tool_server(backend.client, lambda _: True, lambda _: arguments.also)
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
