"""A page of rejected events, with what was sent."""

import asyncio
from collections.abc import Iterable
from itertools import islice

from msgspec import structs

from reverie.protocol import paging
from reverie.protocol.admin import RejectedPage, Rejection, Rejections
from reverie_engine.log import streams
from reverie_engine.log.bus import Bus

_PAYLOAD_BYTES = 1000


async def page_of(
    bus: Bus, stream: str, ordered: Iterable[Rejection], asked: RejectedPage
) -> Rejections:
    """The payloads come from the log, so what has been erased there has none."""

    async def with_payload(one: Rejection) -> Rejection:
        message = await streams.get_message(bus, stream, seq=one.seq)
        data = message.data if message else b""
        text = data[:_PAYLOAD_BYTES].decode(errors="replace") + "…" * (len(data) > _PAYLOAD_BYTES)
        return structs.replace(one, payload=text)

    found = list(islice(ordered, asked.size() + 1))
    if asked.payloads:
        found = await asyncio.gather(*map(with_payload, found))
    return Rejections(*paging.page(found, asked.size(), bus.max_payload, lambda one: one.seq))
