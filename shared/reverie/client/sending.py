"""A request on its way out: as JSON, and as the service will read it."""

import math
import re
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from reverie.protocol.decoding import decode
from reverie.protocol.errors import InvalidInput, TooLarge

Q = TypeVar("Q", bound=Struct)


def encode(request: object) -> bytes:
    try:
        for name, value in _fields(request).items():
            if isinstance(value, float) and not math.isfinite(value):  # it would become null
                raise InvalidInput(f"{name}: {value} is not a number that JSON can hold")
        return msgspec.json.encode(request, enc_hook=_as_list)
    except (TypeError, UnicodeError) as error:
        raise InvalidInput(f"the request cannot be written as JSON: {error}") from None


def checked(request: Q, max_payload: int) -> Q:
    """A copy that has passed each check that needs no service."""
    body, offset = encode(request), getattr(request, "offset", 0)
    try:
        copy = decode(body, type(request))
    except InvalidInput as error:  # msgspec counts a part's memories from 0
        shifted = re.sub(r"(?<=\$\.memories\[)\d+", lambda n: str(offset + int(n[0])), str(error))
        raise InvalidInput(shifted) from None
    copy.check()  # type: ignore[attr-defined]
    if len(body) > max_payload:
        what = f"memories[{offset}]" if hasattr(request, "memories") else "the request"
        raise TooLarge(f"{what} is larger than the server's max_payload, {max_payload:,} bytes")
    return copy


def _fields(request: object) -> dict[str, Any]:
    if isinstance(request, Struct):
        return msgspec.structs.asdict(request)
    return request if isinstance(request, dict) else {}


def _as_list(value: Any) -> Any:
    """Lets a numpy array stand as an embedding."""
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not a JSON type")
