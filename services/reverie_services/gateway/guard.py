"""Who may call.

On loopback, being on this machine is enough, so what has to be kept out is other sites' pages in
the user's browser. They give themselves away by `Origin`, by `Host` after DNS rebinding, or by a
content type that needs no preflight.
"""

import ipaddress
import os
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection, Request

from reverie.api.tokens import EVERYTHING, Grant, Tokens
from reverie.errors import Forbidden, TooLarge, Unauthorized, WrongType


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host or "").is_loopback
    return host == "localhost"


class Guard:
    def __init__(self, tokens: Tokens, host: str) -> None:
        self._tokens = tokens
        self.needs_token = not is_loopback(host) or bool(os.environ.get("REVERIE_HTTP_TOKEN"))

    def check_origin(self, request: HTTPConnection) -> None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        try:
            local = is_loopback(urlsplit(f"//{host}").hostname)
            same = origin is None or urlsplit(origin).netloc == host
        except ValueError:
            local = same = False
        if not same or not (local or self.needs_token):
            raise Forbidden("requests from another site or under another host name are refused")

    def grant(self, request: HTTPConnection) -> Grant:
        """A token that is shown always counts, so its limits hold on loopback too."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if not token and not self.needs_token:
            return EVERYTHING
        if scheme.lower() == "bearer" and (grant := self._tokens.grant_for(token.strip())):
            return grant
        raise Unauthorized("send a valid token as `Authorization: Bearer ...`")


async def read_body(request: Request, media_type: str, limit: int) -> bytes:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != media_type:
        raise WrongType(f"send the body as {media_type}")
    too_large = TooLarge(f"the body is larger than {limit:,} bytes")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)
