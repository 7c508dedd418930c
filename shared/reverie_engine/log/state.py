"""A few small values that processes leave for each other, such as the current embedding model."""

from typing import TypeVar

from reverie.client.connection import NoResponders
from reverie.client.problems import log
from reverie.protocol import subjects
from reverie.protocol.decoding import decode
from reverie.protocol.errors import InvalidInput
from reverie_engine.log import streams
from reverie_engine.log.bus import NO_STREAM, Bus, unless_refused

T = TypeVar("T")

# Once it has, an erasure is not complete until Worlds has dropped its copy of the text.
WORLDS_HAS_RUN = "worlds"


async def put(bus: Bus, key: str, value: object) -> None:
    try:
        await bus.store_json(subjects.state(key), value)
    except NoResponders:
        await streams.declare_streams(bus, [streams.STATE])
        await bus.store_json(subjects.state(key), value)


async def put_if_changed(bus: Bus, key: str, value: object) -> None:
    """For a service that is starting, which must serve reads though the store takes no write."""
    found = await get(bus, key, type(value))
    if found is None or found[0] != value:
        await put(bus, key, value)


async def get(bus: Bus, key: str, kind: type[T]) -> tuple[T, int] | None:
    """The value and the nanosecond that it was stored, if there is one."""
    message = None
    with unless_refused(NO_STREAM):
        message = await streams.get_message(bus, streams.STATE, last_by_subj=subjects.state(key))
    if message is None:
        return None
    try:
        return decode(message.data, kind), message.stored_ns
    except InvalidInput as error:
        log.warning("ignoring the value of %s, which cannot be read: %s", message.subject, error)
        return None
