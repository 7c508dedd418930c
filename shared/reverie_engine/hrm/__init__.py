"""An agent's HRM: an append-only table of memory versions, folded from its events. No I/O."""
