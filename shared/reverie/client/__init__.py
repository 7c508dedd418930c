"""Connecting to Reverie, and calling its verbs. It needs only nats-py and msgspec."""
