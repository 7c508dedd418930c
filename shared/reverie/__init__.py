"""Long-term memory for AI agents. Start with `connect` or `connect_blocking`."""

from reverie.client.blocking import BlockingClient, connect_blocking
from reverie.client.client import Client, connect
from reverie.client.credentials import Credentials
from reverie.protocol.errors import (
    Busy,
    Damaged,
    Forbidden,
    InvalidInput,
    NotFound,
    Rejected,
    ReverieError,
    TimedOut,
    Unavailable,
)
from reverie.protocol.reads import Hit
from reverie.protocol.views import Memory
from reverie.protocol.writes import Remember

__all__ = [
    "BlockingClient",
    "Busy",
    "Client",
    "Credentials",
    "Damaged",
    "Forbidden",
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
