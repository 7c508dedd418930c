"""The server: a call's arguments become a verb's request, and its reply becomes text."""

from collections.abc import Awaitable, Callable, Sequence
from importlib.metadata import version
from typing import Any

import msgspec
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from msgspec import Struct

from reverie.client.client import Client
from reverie.protocol.decoding import convert
from reverie.protocol.errors import InvalidInput, NotFound, ReverieError
from reverie.protocol.verb import Verb
from reverie.protocol.verbs import VERBS
from reverie_engine.serving.mcp_tools import listing, replies
from reverie_engine.serving.mcp_tools.arguments import tidied
from reverie_engine.serving.shared_search import with_shared
from reverie_engine.text.quoting import json_text

Context = ServerRequestContext[Any, Any]
# Gives the client for one call, given the agent that its arguments name; or refuses the verb.
ClientFor = Callable[[Context, str | None, Verb[..., Any]], Awaitable[Client]]

_SIMILAR = 3


class _ForgetOne(Struct, forbid_unknown_fields=True):
    memory_id: str


class _Budget(Struct):
    max_tokens: int = replies.DEFAULT_TOKENS


def tool_server(
    client_for: ClientFor,
    names_agent: Callable[[Context], bool],
    shared_in: Callable[[Context], Sequence[str]],
) -> Server[Any]:
    """Where `names_agent` is false, each tool takes an `agent`. Searches cover `shared_in` too."""

    async def list_tools(context: Context, _: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listing.listed(asks_agent=not names_agent(context)))

    async def call_tool(
        context: Context, call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        arguments = dict(call.arguments or {})
        try:
            if call.name not in listing.TOOLS:
                raise InvalidInput(f"unknown tool; use one of {', '.join(listing.TOOLS)}")
            agent = str(arguments.pop("agent", None) or "") or None
            request, budget = _request(call.name, arguments)
            client = await client_for(context, agent, VERBS[call.name])
            return await _answer(client, VERBS[call.name], request, budget, shared_in(context))
        except ReverieError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)

    return Server(
        "reverie",
        version=version("reverie"),
        instructions=listing.INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _request(name: str, arguments: dict[str, Any]) -> tuple[Any, int]:
    """The verb's request, and the tokens that its reply may take."""
    kind = VERBS[name].request
    given = {} if name == "express" else {"max_tokens": arguments.pop("max_tokens", None)}
    budget = convert(tidied(given, _Budget), _Budget).max_tokens
    fields = tidied(arguments, kind)
    if name == "remember":
        fields.setdefault("similar", _SIMILAR)
    try:
        if name == "forget":
            convert(fields, _ForgetOne)
        return convert(fields, kind), budget
    except InvalidInput as error:
        raise InvalidInput(f"{error}. It takes {', '.join(listing.TOOLS[name].listed)}") from None


async def _answer(
    client: Client, verb: Verb[..., Any], request: Any, budget: int, shared: Sequence[str]
) -> types.CallToolResult:
    """Some clients give a model the structured form and others the text, so they are the same."""
    reply = msgspec.to_builtins(await with_shared(client, verb, request, shared))
    if verb.name == "forget" and not reply["count"]:
        raise NotFound("no current memory has that id")
    if verb.name == "express":
        return types.CallToolResult(content=[types.TextContent(text=replies.of_pack(reply))])
    shown = replies.of_write(reply) if verb.name == "remember" else replies.within(reply, budget)
    while verb.name == "list" and len(shown["memories"]) < len(reply["memories"]):
        request.limit = len(shown["memories"])  # so that the cursor follows the last one shown
        reply = msgspec.to_builtins(await client.call(verb, request))
        shown = replies.within(reply, budget)
    text = types.TextContent(text=json_text(shown))
    return types.CallToolResult(content=[text], structured_content=shown)
