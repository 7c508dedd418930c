"""Asking which of any number of event ids an agent has had."""

from reverie import Client
from reverie.protocol.writes import Applied

_IDS_A_REQUEST = 2000


async def applied_among(client: Client, ids: list[str]) -> Applied:
    found = Applied([], [])
    for start in range(0, len(ids), _IDS_A_REQUEST):
        reply = await client.applied(ids[start : start + _IDS_A_REQUEST])
        found.applied += reply.applied
        found.erased += reply.erased
    return found
