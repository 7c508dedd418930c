"""What the model calls unrelated: a cosine of 0.05 for one model, and 0.75 for another."""

import asyncio
from contextlib import suppress
from itertools import combinations

import numpy as np

from reverie.protocol.errors import Unavailable
from reverie_engine.embedding.vectors import unit
from reverie_services.recall.live import QUERIES, QUERY_SECONDS, Live

_UNRELATED = (
    "How long does a ferry take?",
    "The invoice was paid on Tuesday.",
    "She planted tulips along the fence.",
    "Which key opens the settings?",
    "Copper conducts heat well.",
    "My uncle sings in a choir.",
)


class Calibration:
    def __init__(self, live: Live) -> None:
        self._live = live
        self.is_known, self.unrelated = False, 0.0

    async def learn(self) -> float:
        """The cosine of sentences that have nothing in common; 0 until the model has answered."""
        if not self.is_known and not self._live.bus.problems.of(QUERIES):
            with suppress(Unavailable, TimeoutError):  # the next call tries again
                async with asyncio.timeout(QUERY_SECONDS):
                    embedded = await asyncio.gather(*map(self._live.embedder.query, _UNRELATED))
                pairs = combinations([unit(one.pooled) for one in embedded], 2)
                self.unrelated = float(np.mean([one @ other for one, other in pairs]))
                self.is_known = True
        return self.unrelated
