"""A stored message, and a position in a stream."""

from msgspec import Struct


class Message(Struct, gc=False):
    seq: int
    stored_ns: int
    subject: str
    data: bytes


class Checkpoint(Struct, frozen=True, array_like=True):
    """A message's sequence, with its store time as a fingerprint.

    A re-created stream reuses sequences, but not their nanoseconds. A backup keeps both.
    """

    seq: int = 0
    stored_ns: int = 0


START = Checkpoint()
