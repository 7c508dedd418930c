"""The substrate's history as evenly spaced frames."""

import math
from array import array

import numpy as np

from reverie.protocol.admin import Frame, Timeline
from reverie.protocol.times import to_datetime
from reverie_engine.log import streams, tail
from reverie_engine.log.bus import Bus
from reverie_engine.substrate.collective import CLASSES, Absorb, Collective, entropy

_FRAMES = 100


async def timeline(bus: Bus) -> Timeline:
    collective, moments, classes, amplitudes = Collective(), array("q"), array("B"), array("d")

    def note(absorb: Absorb, ts: int, _: int) -> None:
        moments.append(ts)
        classes.append(absorb.class_index)
        amplitudes.append(absorb.amplitude)

    collective.on_absorb = note
    await tail.read(bus, streams.SUBSTRATE, collective.apply)
    if not moments:
        return Timeline([])
    start, span = min(moments), max(moments) - min(moments)
    cuts = sorted({start + span * step // (_FRAMES - 1) for step in range(_FRAMES)})
    frame_of, energies = np.searchsorted(cuts, moments), np.zeros((len(cuts), CLASSES))
    np.add.at(energies, (frame_of, np.asarray(classes)), amplitudes)
    wavefronts = CLASSES + np.bincount(frame_of).cumsum()
    frames = [
        Frame(to_datetime(cut), count, entropy(own) / math.log(count), own.round(3).tolist())
        for cut, count, own in zip(cuts, wavefronts.tolist(), 1 + energies.cumsum(0), strict=True)
    ]
    return Timeline(frames)
