"""How to prove who we are to NATS, and how to know that it is NATS."""

import ssl
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec import Struct
from nats.aio.client import Client

from reverie.environment import variable
from reverie.protocol.errors import InvalidInput


class Credentials(Struct, frozen=True, kw_only=True):
    """Each field defaults to the variable `REVERIE_NATS_<FIELD>`."""

    user: str | None = None
    password: str | None = None
    token: str | None = None
    creds: str | None = None  # a file with a JWT and its key
    ca: str | None = None  # files in PEM, for TLS
    cert: str | None = None
    key: str | None = None

    def __repr__(self) -> str:
        return "Credentials(...)"

    def options(self) -> dict[str, Any]:
        """As nats-py's `connect` takes them."""
        user, password, token, creds, ca, cert, key = map(self._value, self.__struct_fields__)
        for path in filter(None, (creds, ca, cert, key)):
            if not Path(path).is_file():
                raise InvalidInput(f"the NATS credentials file {path} does not exist")
        if creds and not find_spec("nkeys"):
            raise InvalidInput("a .creds file needs the package nkeys: pip install nkeys")
        tls = None
        if ca or cert:
            try:
                tls = ssl.create_default_context(cafile=ca)
                if cert:
                    tls.load_cert_chain(cert, key)
            except ssl.SSLError as error:
                raise InvalidInput(f"the NATS TLS files cannot be used: {error}") from None
        secrets = {"user": user, "password": password, "token": token}
        return secrets | {"user_credentials": creds, "tls": tls}

    def identify(self) -> bool:
        """Whether these say who we are. An authority to trust says only who the server is."""
        return any(self._value(name) for name in self.__struct_fields__ if name != "ca")

    def _value(self, name: str) -> str | None:
        return getattr(self, name) or variable(f"REVERIE_NATS_{name.upper()}")


def has_credentials(client: Client) -> bool:
    """Whether a service's connection has any, in one of its URLs or from the environment."""
    in_url = any("@" in server.netloc for server in client.servers)
    return in_url or Credentials().identify()
