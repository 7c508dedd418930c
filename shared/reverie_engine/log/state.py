"""A few small values that processes leave for each other, such as the current embedding model."""

from typing import TypeVar

import msgspec

from reverie.client.connection import NoResponders
from reverie.client.problems import log
from reverie.protocol import subjects
from reverie.protocol.decoding import decode
from reverie.protocol.errors import InvalidInput
from reverie_engine.log import streams
from reverie_engine.log.bus import NO_STREAM, Bus, JetStreamError

T = TypeVar("T")

# Once it has, an erasure is not complete until Worlds has dropped its copy of the text.
WORLDS_HAS_RUN = "worlds"


async def put(bus: Bus, key: str, value: object) -> None:
    message = [(subjects.state(key), msgspec.json.encode(value))]
    try:
        await bus.store(message)
    except NoResponders:
        await streams.declare_streams(bus, [streams.STATE])
        await bus.store(message)


async def get(bus: Bus, key: str, kind: type[T]) -> tuple[T, int] | None:
    """The value and the nanosecond that it was stored, if there is one."""
    try:
        message = await streams.get_message(bus, streams.STATE, last_by_subj=subjects.state(key))
    except JetStreamError as error:
        if error.number != NO_STREAM:
            raise
        return None
    if message is None:
        return None
    try:
        return decode(message.data, kind), message.stored_ns
    except InvalidInput as error:
        log.warning("ignoring the value of %s, which cannot be read: %s", message.subject, error)
        return None
