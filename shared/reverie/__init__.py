"""Long-term memory for AI agents. Start with `connect` or `connect_blocking`."""

from reverie.api.blocking import BlockingClient, connect_blocking
from reverie.api.client import Client, connect
from reverie.api.replies import Hit, Memory
from reverie.api.requests import Remember
from reverie.errors import (
    Busy,
    Damaged,
    InvalidInput,
    NotFound,
    Rejected,
    ReverieError,
    TimedOut,
    Unavailable,
)
from reverie.log.credentials import Credentials

__all__ = [
    "BlockingClient",
    "Busy",
    "Client",
    "Credentials",
    "Damaged",
    "Hit",
    "InvalidInput",
    "Memory",
    "NotFound",
    "Rejected",
    "Remember",
    "ReverieError",
    "TimedOut",
    "Unavailable",
    "connect",
    "connect_blocking",
]
