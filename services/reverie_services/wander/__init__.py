"""Wander: drifts from a prompt, or from recent memories, to related but remote ones."""
