"""Searching the agents that a configuration names, beside one's own."""

from collections.abc import Sequence
from typing import Any

from msgspec import structs

from reverie.client.client import Client
from reverie.protocol.errors import Forbidden
from reverie.protocol.verb import Verb


async def with_shared(
    client: Client, verb: Verb[..., Any], request: Any, shared: Sequence[str]
) -> Any:
    """A grant that is missing or revoked must not cost an agent its own memory too."""
    if not (shared and hasattr(request, "also") and request.query):
        return await client.call(verb, request)
    try:
        also = list(dict.fromkeys([*shared, *request.also]))
        return await client.call(verb, structs.replace(request, also=also))
    except Forbidden as error:
        reply = await client.call(verb, request)
        reply.degraded.append(f"no shared agent was searched: {error}")
        return reply
