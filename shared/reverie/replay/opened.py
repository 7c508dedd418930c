"""Reads on a `.hrm` file, answered as the service would answer them."""

from typing import IO, Any

from reverie.api import observing, replies, requests, simulation
from reverie.embedding.models import model_for
from reverie.errors import Unavailable
from reverie.hrm import reads
from reverie.hrm.diff import diff
from reverie.hrm.view import View
from reverie.observing import constellation
from reverie.observing.layout import Layout
from reverie.replay import hrm_file
from reverie.simulation.journal import dreams
from reverie.times import to_datetime

_NO_LIMIT = 2**62


class OpenedFile:
    def __init__(self, file: IO[bytes], name: str) -> None:
        decoded = hrm_file.read(file, name)
        self._hrm, self._clock = decoded.hrm, decoded.clock
        self.source = f"{self._hrm.agent} @ {to_datetime(self._clock):%Y-%m-%dT%H:%MZ}"

    def answer(self, request: requests.View) -> Any:
        """The reply to one of `FILE_VERBS`."""
        request.check()
        view = View(self._hrm, request, self._clock)
        match request:
            case requests.Recall():
                return self._recall(view, request)
            case requests.Get():
                return reads.get(view, request.memory_id)
            case requests.History():
                return reads.history(view, request, _NO_LIMIT)
            case requests.List():
                return reads.list_memories(view, request, _NO_LIMIT)
            case requests.Diff():
                return diff(self._hrm, request, self._clock, _NO_LIMIT)
            case simulation.Dreams():
                return dreams(view, request, _NO_LIMIT)
            case observing.Constellation():
                if training := constellation.training_set(self._hrm):
                    self._hrm.caches["chart"] = constellation.Chart(
                        Layout(training[0]), training[1]
                    )
                sky = constellation.sky(view, request, _NO_LIMIT)
                sky.source = self.source if view.as_of is None else sky.source
                return sky
            case _:
                return reads.stats(view)

    def _recall(self, view: View, request: requests.Recall) -> replies.Recalled:
        from reverie.ranking.search import Search  # which loads the compiler

        search, vector = Search(view, request), None
        try:
            vector = model_for(self._hrm.space).embed_query(request.query)
        except Unavailable as error:
            search.lacks_vector(str(error))
        return search.finish(vector, _NO_LIMIT)
