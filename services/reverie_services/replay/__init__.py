"""Replay: takes snapshots, and carries out erasures."""
