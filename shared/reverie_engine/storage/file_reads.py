"""Reads on a `.hrm` file, answered as the service would answer them."""

from typing import IO, Any

from reverie.protocol.constellation import ConstellationPage
from reverie.protocol.times import to_datetime
from reverie.protocol.views import ReadRequest
from reverie_engine.reading import dispatch
from reverie_engine.reading.views import view_of
from reverie_engine.storage import hrm_file

_NO_LIMIT = 2**62


class HrmFile:
    def __init__(self, file: IO[bytes], name: str) -> None:
        decoded = hrm_file.read(file, name)
        self._hrm, self._clock = decoded.hrm, decoded.clock
        self.source = f"{self._hrm.agent} @ {to_datetime(self._clock):%Y-%m-%dT%H:%MZ}"

    def answer(self, verb: str, request: ReadRequest) -> Any:
        request.check()
        reply = dispatch.READS[verb](view_of(self._hrm, request, self._clock), request, _NO_LIMIT)
        if isinstance(reply, ConstellationPage) and not request.as_of:
            reply.source = self.source
        return reply
