"""nats-py's client, with changes to how it receives and recovers. They use its private methods."""

from collections.abc import Callable
from typing import Any

from nats import errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.protocol.parser import AWAITING_MSG_PAYLOAD, PERMISSIONS_ERR, Parser

# A subject, reply subject, data and headers, as they came off the wire.
Frame = tuple[bytes, bytes, bytes, bytes | None]
# Takes frames in order. One that has headers comes alone.
Sink = Callable[[list[Frame]], None]

# The server lets these two into a subject, and nats-py would take them for the subject's end.
_NO_ODD_SPACES = bytes.maketrans(b"\f\v", b"??")


class _Parser(Parser):
    """Cuts whole messages for sinks straight out of what was read, at half the library's cost.

    Everything else goes to the library's parser, a line or a payload at a time.
    """

    def __init__(self, client: "FastClient", sinks: dict[int, Sink]) -> None:
        super().__init__(client)
        self._sinks = sinks

    async def parse(self, data: bytes = b"") -> None:
        at = 0
        while at < len(data):
            if self.state == AWAITING_MSG_PAYLOAD:
                end = at + self.needed + 2 - len(self.buf)
                await super().parse(data[at:end])
            else:
                at = at if self.buf else self._deliver(data, at)
                end = data.find(b"\n", at) + 1 or len(data)
                await super().parse(data[at:end].translate(_NO_ODD_SPACES))
            at = end

    def _deliver(self, data: bytes, at: int) -> int:
        """Where the run of whole messages for one sink ends."""
        frames, first, last = list[Frame](), None, len(data) - 2
        while data[at : at + 4] == b"MSG " and (start := data.find(b"\n", at) + 1):
            fields = data[at:start].translate(_NO_ODD_SPACES).split()
            end = start + int(fields[-1])  # after MSG, subject, sid and perhaps a reply
            if fields[2] != first:
                if first or int(fields[2]) not in self._sinks:
                    break
                first = fields[2]
            if end > last:
                break
            frames.append((fields[1], fields[3] if len(fields) > 4 else b"", data[start:end], None))
            at = end + 2
        if first and frames:
            self._sinks[int(first)](frames)
        return at


class FastClient(Client):
    def __init__(self) -> None:
        super().__init__()
        self._sinks: dict[int, Sink] = {}
        self._ps = _Parser(self, self._sinks)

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

    async def _process_err(self, err_msg: str) -> None:
        """Reconnects, where the library would close and drop every subscription."""
        error = errors.Error(err_msg.strip("'"))
        await self._error_cb(error)
        if PERMISSIONS_ERR not in err_msg:  # which refuses one subject, and not the connection
            await self._process_op_err(error)

    async def _process_msg(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes
    ) -> None:
        if sink := self._sinks.get(sid):
            sink([(subject, reply, data, headers)])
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
