"""The one place that reads environment variables. An empty variable counts as unset.

A client needs only the address and credentials of NATS. `reverie_engine.settings` has the rest.
"""

import os

DEFAULT_URL = "nats://127.0.0.1:4222"


def variable(name: str) -> str | None:
    return os.environ.get(name) or None


def chosen_url(given: str | None = None) -> str | None:
    return given or variable("REVERIE_NATS_URL")


def nats_url(given: str | None = None) -> str:
    return chosen_url(given) or DEFAULT_URL
