"""Worlds: pools observations from T3_MEMORY, and proposes the repeated ones as rules."""
