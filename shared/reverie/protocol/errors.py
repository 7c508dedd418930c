"""One error for each condition that a caller can act on. `code` is its name on the wire."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar


class ReverieError(Exception):
    """The base of every error that Reverie raises on purpose. Its message names the cause."""

    code: ClassVar[str] = "internal"
    status: ClassVar[int] = 500


class InvalidInput(ReverieError):
    """A request, event, file or setting is malformed or past a limit. Nothing was written."""

    code = "invalid_request"
    status = 400


class TooLarge(InvalidInput):
    status = 413


class WrongType(InvalidInput):
    status = 415


class Unauthorized(ReverieError):
    """A token is missing or wrong."""

    code = "unauthorized"
    status = 401


class Forbidden(ReverieError):
    """The caller's credentials do not reach this far, or an agent has not shared with it."""

    code = "forbidden"
    status = 403


class NotFound(ReverieError):
    """The view holds no such memory."""

    code = "not_found"
    status = 404


class Rejected(ReverieError):
    """A well-formed write does not fit the memory's state, such as a revise after a forget."""

    code = "rejected"
    status = 409


class Busy(ReverieError):
    """The service's queue is full. Nothing was written, and a later try may succeed."""

    code = "busy"
    status = 429


class Unavailable(ReverieError):
    """NATS, a service or the embedding model cannot do the work now."""

    code = "unavailable"
    status = 503


class TimedOut(Unavailable):
    """No answer came, so the fate of a write is unknown. Retry it with the same `event_id`.

    After any other error, the write was not stored.
    """

    event_id: str | None = None  # the one that the client sent

    code = "timeout"
    status = 504


class Damaged(ReverieError):
    """Stored data failed an integrity check."""

    code = "damaged"
    status = 500


BY_CODE = {
    error.code: error
    for error in (InvalidInput, Forbidden, NotFound, Rejected, Busy, Unavailable, TimedOut, Damaged)
}


@contextmanager
def in_doubt_if(partly_stored: bool) -> Iterator[None]:
    """Once part of a write may be stored, no error can claim that nothing was."""
    try:
        yield
    except ReverieError as error:
        if partly_stored and not isinstance(error, TimedOut):
            raise TimedOut(str(error)) from None
        raise


def whereabouts(error: BaseException) -> str:
    """An unexpected error for a log: its type and frames. Its message might quote a memory."""
    frames = traceback.extract_tb(error.__traceback__)
    places = (f"{frame.filename.rpartition('/')[2]}:{frame.lineno}" for frame in frames)
    return f"{type(error).__name__} at {' > '.join(places)}"


def described(error: BaseException) -> str:
    """Any error, in words that are safe for a log or a status."""
    return (
        str(error) if isinstance(error, ReverieError) else f"internal error, {whereabouts(error)}"
    )
