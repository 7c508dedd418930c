"""Reverie's services, and the command line."""

# Each name is a package here, whose `service` module has `async def run(bus: Bus) -> None`.
SERVICES = (
    "recall",
    "replay",
    "substrate",
    "wander",
    "dream",
    "express",
    "imagination",
    "worlds",
    "gateway",
)
