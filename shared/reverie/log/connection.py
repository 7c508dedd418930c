"""nats-py's client, with two changes to how it receives. Both reach into its private methods."""

from collections.abc import Callable
from typing import Any

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription

# Takes the subject, reply subject, data and headers, as they came off the wire.
Sink = Callable[[bytes, bytes, bytes, bytes | None], None]


class Connection(Client):
    def __init__(self) -> None:
        super().__init__()
        self._sinks: dict[int, Sink] = {}

    async def subscribe_raw(self, subject: str, sink: Sink) -> Subscription:
        """Skips the queue, task and object that a message otherwise costs: half of a replay's
        reading time. There is no back pressure, so the caller must bound what it asks for.
        """
        subscription = await self.subscribe(subject)
        self._sinks[subscription._id] = sink
        return subscription

    def _remove_sub(self, sid: int, max_msgs: int = 0) -> None:
        self._sinks.pop(sid, None)
        super()._remove_sub(sid, max_msgs)

    async def _process_msg(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes
    ) -> None:
        if sink := self._sinks.get(sid):
            sink(subject, reply, data, headers)
        else:
            await super()._process_msg(sid, subject, reply, data, headers)

    # Any client can put bytes that are not UTF-8 in a subject or a header, and these two methods
    # would otherwise end the read loop.

    def _build_message(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: dict[str, str] | None
    ) -> Msg:
        text, answer_to = subject.decode(errors="replace"), reply.decode(errors="replace")
        return Msg(self, text, answer_to, data, headers, _sid=sid)

    async def _process_headers(self, headers: Any) -> dict[str, str] | None:
        try:
            return await super()._process_headers(headers) if headers else None
        except (ValueError, IndexError):
            return None
