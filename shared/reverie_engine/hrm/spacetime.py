"""Mass, recency and harmonic time. Times are microseconds; every function takes arrays."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reverie.protocol.times import DAY

Floats = NDArray[np.float64]

PERIODS_IN_DAYS = np.array([1 / 24, 1, 7, 365])
FLASHBULB_MASS = 0.30
MAX_STRENGTH = 5.0
FADED_AGE = 5 * 365 * DAY
FADED_IMPORTANCE = 0.1  # below it, no arousal or strength can make a flashbulb

_AROUSAL_GAIN = np.array([1, 1.15, 1.35, 1.65, 1.65])


def tau(moment: ArrayLike) -> Floats:
    """Where in the hour, day, week and year each moment falls, as a unit vector of 8."""
    angles = 2 * np.pi * (np.asarray(moment) / DAY)[..., None] / PERIODS_IN_DAYS
    return np.concatenate([np.cos(angles), np.sin(angles)], axis=-1) / 2


def psi(clock: int, moments: ArrayLike) -> Floats:
    """In [-1, 1]: 1 where a moment is in phase with the clock in every period."""
    return (tau(moments) * tau(clock)).sum(axis=-1)


def mass(importance: ArrayLike, arousal: ArrayLike, strength: ArrayLike = 1.0) -> Floats:
    return np.square(importance) * (1 + np.multiply(2, arousal)) * np.power(strength, 0.3)


def recency(age: ArrayLike, mass: ArrayLike, arousal: ArrayLike, scale: float = 1.0) -> Floats:
    """In (0, 1]. Heavy and arousing memories age more slowly; a `scale` of 0 ignores age."""
    days = np.maximum(age, 0) / DAY
    gain = _AROUSAL_GAIN[np.multiply(arousal, 4).astype(np.intp)]
    return np.minimum(1, gain / (1 + scale * np.log1p(days) / np.add(1, mass)))
