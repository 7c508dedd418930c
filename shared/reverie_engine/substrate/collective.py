"""The substrate's state, and the fold that builds it. No I/O.

Its size does not grow with the absorbs, apart from 16 bytes for each event id.
"""

import math
from collections.abc import Callable, Iterator
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from reverie.protocol import events, subjects
from reverie.protocol.admin import Rejection, SubstrateStatus
from reverie.protocol.decoding import decode
from reverie.protocol.errors import InvalidInput
from reverie.protocol.ids import key_of
from reverie.protocol.times import NEVER, to_datetime
from reverie_engine.hrm.columns import Array, Column, Table
from reverie_engine.messages import Message

CLASSES = 96
FOLD_VERSION = 1
MARKERS = {"anchor_seed": "inits", "flush": "flushes"}

_ABSORB = subjects.substrate_event("absorb")
_LISTED_REJECTIONS = 100
_MAX_RECENT_IDS = 32_768


class Absorb(events.Event, kw_only=True):
    agent_id: events.Id  # the contributor
    class_index: Annotated[int, Meta(ge=0, lt=CLASSES)]
    amplitude: Annotated[float, Meta(ge=0, le=1e9)]
    phase: float = 0.0
    frequency: Annotated[float, Meta(ge=-1e9, le=1e9)] = 0.0


class Tally(Struct):
    """The parts of the state that are not columns."""

    seq: int = 0
    latest_ts: int = -NEVER  # a snapshot can serve any cut from here on
    contributors: dict[str, int] = {}
    inits: int = 0
    flushes: int = 0
    rejected: int = 0
    rejections: list[Rejection] = []


def class_of(text: str) -> int:
    """Kannaka's class for a text: its 32-bit FNV-1a hash, modulo 96."""
    value = 0x811C9DC5
    for byte in text.encode():
        value = (value ^ byte) * 0x01000193 & 0xFFFFFFFF
    return value % CLASSES


def absorb_key(absorb: Absorb) -> bytes:
    return key_of(f"{absorb.agent_id}\n{absorb.event_id}".encode())


def entropy(energies: Array) -> float:
    shares = energies / energies.sum()
    return float(-(shares * np.log(shares)).sum())


class Collective(Table):
    """With `until`, only absorbs up to that time count. `on_absorb` sees each one that does."""

    def __init__(self, until: int | None = None) -> None:
        self.tally = Tally()
        self.until = NEVER if until is None else until
        self.on_absorb: Callable[[Absorb, int, int], None] | None = None
        self.waves = Column("d", "waves")  # for each class: absorbs, Σa, Σa·cos φ, Σa·sin φ, Σa·f
        self.ids = Column("B", "ids")  # sorted 16-byte hashes
        self._recent_ids: set[bytes] = set()

    def apply(self, messages: list[Message]) -> None:
        absorbs = []
        for message in messages:
            try:
                if message.subject == _ABSORB:
                    absorbs.append(_parsed(message))
                else:
                    self._mark(message)
            except InvalidInput as error:
                self._reject(message, str(error))
        keys = [absorb_key(absorb) if absorb.event_id else b"" for absorb, _, _ in absorbs]
        counted = []
        for entry, key, known in zip(absorbs, keys, self._merged(keys), strict=True):
            if key:
                if known or key in self._recent_ids:
                    continue
                self._recent_ids.add(key)
            if entry[1] <= self.until:
                counted.append(entry)
        self._add(counted)
        self.tally.seq = messages[-1].seq
        if len(self._recent_ids) >= max(_MAX_RECENT_IDS, len(self.ids) // 16 // 32):
            self._merge_ids()

    def has(self, absorb: Absorb) -> bool:
        key = absorb_key(absorb)
        return key in self._recent_ids or self._merged([key])[0]

    def energies(self) -> Array:
        return 1 + self._sums()[:, 1]

    def status(self) -> SubstrateStatus:
        sums, tally = self._sums(), self.tally
        absorbs, amplitude, real, imaginary, _ = sums.sum(axis=0).tolist()
        disorder = entropy(self.energies())
        return SubstrateStatus(
            wavefronts=CLASSES + int(absorbs),
            absorbs=int(absorbs),
            clusters=CLASSES,
            active_clusters=int(np.count_nonzero(sums[:, 0])),
            contributors=len(tally.contributors),
            order=min(1, math.hypot(real, imaginary) / amplitude) if amplitude else 0.0,
            entropy=disorder,
            phi=disorder / math.log(CLASSES + absorbs),
            energies=self.energies().tolist(),
            rejected=tally.rejected,
            seq=tally.seq,
        )

    def columns(self) -> Iterator[tuple[str, Column]]:
        self._merge_ids()
        return super().columns()

    def _sums(self) -> Array:
        if not len(self.waves):
            self.waves.extend(np.zeros(CLASSES * 5))
        return self.waves.view().reshape(CLASSES, 5)

    def _add(self, counted: list[tuple[Absorb, int, int]]) -> None:
        if not counted:
            return
        contributors = self.tally.contributors
        for absorb, ts, seq in counted:
            contributors[absorb.agent_id] = contributors.get(absorb.agent_id, 0) + 1
            if self.on_absorb:
                self.on_absorb(absorb, ts, seq)
        self.tally.latest_ts = max(self.tally.latest_ts, *(ts for _, ts, _ in counted))
        waves = [(a.class_index, a.amplitude, a.phase, a.frequency) for a, _, _ in counted]
        index, amplitude, phase, frequency = np.array(waves).T
        real, imaginary = amplitude * np.cos(phase), amplitude * np.sin(phase)
        parts = [np.ones_like(index), amplitude, real, imaginary, amplitude * frequency]
        # `add.at` adds one by one, so the sums do not depend on how messages were batched.
        np.add.at(self._sums(), index.astype(int), np.stack(parts, axis=1))

    def _mark(self, message: Message) -> None:
        kind = message.subject.rpartition(".")[2]
        if kind not in MARKERS:
            raise InvalidInput(f"unknown kind; the kinds are absorb, {', '.join(MARKERS)}")
        decode(message.data, events.Event).check()
        setattr(self.tally, MARKERS[kind], getattr(self.tally, MARKERS[kind]) + 1)

    def _reject(self, message: Message, reason: str) -> None:
        kind, stored_at = message.subject.rpartition(".")[2][:64], message.stored_ns // 1000
        self.tally.rejected += 1
        rejection = Rejection("substrate", message.seq, to_datetime(stored_at), kind, reason)
        self.tally.rejections = [*self.tally.rejections, rejection][-_LISTED_REJECTIONS:]

    def _merged(self, keys: list[bytes]) -> list[bool]:
        """For each key, whether it is among the sorted ids."""
        ids = self.ids.view().view("S16")
        if not len(ids):
            return [False] * len(keys)
        wanted = np.array(keys, "S16")
        return (ids.take(np.searchsorted(ids, wanted), mode="clip") == wanted).tolist()

    def _merge_ids(self) -> None:
        recent = np.sort(np.array(list(self._recent_ids), "S16"))
        ids = self.ids.view().view("S16")
        self.ids.replace_from(0, np.insert(ids, np.searchsorted(ids, recent), recent).view("B"))
        self._recent_ids = set()


def _parsed(message: Message) -> tuple[Absorb, int, int]:
    """The absorb, its effective time and its sequence."""
    absorb = decode(message.data, Absorb)
    absorb.check_version()
    return absorb, events.effective_ts(absorb.ts, message.stored_ns // 1000), message.seq
