"""Who may call.

A caller acts with the gateway's connection to NATS. If that has no credentials, any program on this
machine could make the same connection, so on loopback it needs no token. If it has any, a token is
needed. What the server announces would be a worse guide: with a `no_auth_user` it asks for no
credentials, and a reload can give it accounts without a word to us.

Other sites' pages in the user's browser are kept out too. They give themselves away by `Origin`, by
`Host` after DNS rebinding, or by a content type that needs no preflight.
"""

import ipaddress
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, HTTPConnection, Request

from reverie.protocol.errors import Forbidden, InvalidInput, TooLarge, Unauthorized, WrongType
from reverie_engine import settings
from reverie_engine.serving.tokens import EVERYTHING, Grant, Tokens

# Another site's page could send this header only after a preflight, which is never granted.
_FROM_OUR_PAGE = "x-reverie-page"


def _where_the_token_is() -> str:
    if settings.http_token():
        return "It is the value of REVERIE_HTTP_TOKEN"
    if settings.in_container():
        return "To get one, run `docker compose exec gateway reverie token show`"
    return "To get one, run `reverie token show`, with the gateway's --data-dir if it has one"


def is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:  # a name, not an address
        return host == "localhost"


class Guard:
    def __init__(self, tokens: Tokens, host: str, *, nats_credentials: bool) -> None:
        self._tokens = tokens
        # Set up for other machines, directly or through a proxy, it has names that we cannot know.
        self._any_host = not is_loopback(host) or settings.http_token() is not None
        self.needs_token = self._any_host or nats_credentials

    def check_origin(self, request: HTTPConnection) -> None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        try:
            local = is_loopback(urlsplit(f"//{host}").hostname)
            same = origin is None or urlsplit(origin).netloc == host
        except ValueError:
            local = same = False
        # Behind a proxy that rewrites `Host`, our own page's origin is not that.
        same |= self.needs_token and _FROM_OUR_PAGE in request.headers
        same |= request.scope["path"].startswith("/page/")
        if not same or not (local or self._any_host):
            raise Forbidden(
                "requests from another site or under another host name are refused. Behind a "
                "proxy, set REVERIE_HTTP_TOKEN"
            )

    def grant(self, request: HTTPConnection) -> Grant:
        """A token that is shown always counts, so its limits hold on loopback too."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if not token and not self.needs_token:
            return EVERYTHING
        if scheme.lower() == "bearer" and (grant := self._tokens.grant_for(token.strip())):
            return grant
        raise Unauthorized(
            f"send a valid token as `Authorization: Bearer ...`. {_where_the_token_is()}"
        )

    def admits(self, request: HTTPConnection) -> bool:
        """For a route that answers a stranger too, with less."""
        try:
            self.grant(request)
        except Unauthorized:
            return False
        return True


async def read_body(request: Request, media_type: str, limit: int) -> bytes:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != media_type:
        raise WrongType(f"send the body as {media_type}")
    too_large = TooLarge(f"the body is larger than {limit:,} bytes")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise too_large
    except ClientDisconnect:
        raise InvalidInput("the connection closed before the body ended") from None
    return bytes(body)
