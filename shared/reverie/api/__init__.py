"""Requests, replies, the table of verbs that pairs them, and the clients."""
