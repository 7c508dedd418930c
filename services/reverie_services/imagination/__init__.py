"""Imagination: pairs recent episodes about known entities into what-if scenarios."""
