"""Getting deleted messages out of a replicated stream's Raft log.

Each replica also keeps what was published in that log, and no API compacts it. A server does so
every two to three minutes, and whenever the log passes 8 MiB. So this fills the log with entries
that change nothing: purges of a long subject that no message has.
"""

import asyncio
import time

from reverie_engine.log import streams
from reverie_engine.log.bus import Bus

# The log is in files of 4 MiB, and compaction leaves the bytes in one that is still in use. This
# much ends the current file, and then passes 8 MiB even if a compaction has just come between.
_FILLER_BYTES = 13 << 20
_ENTRY_BYTES = 256 << 10


async def compact_log(bus: Bus, stream: str) -> None:
    """Makes each replica that is up drop its Raft log's copies of what was published so far."""
    config = await streams.stored_config(bus, stream)
    if config is None or config["num_replicas"] == 1:
        return
    size = min(_ENTRY_BYTES, bus.max_payload // 2)
    # Either half makes it harmless: the filter is outside the stream's subjects, and `keep` spares
    # more messages than there can be. `keep` also saves the server from looking through its files.
    purge_nothing = {"filter": "REVERIE.filler." + "x" * size, "keep": 2**62}
    for _ in range(0, _FILLER_BYTES, size):
        started = time.monotonic()
        await bus.jetstream(f"STREAM.PURGE.{stream}", purge_nothing)
        await asyncio.sleep(time.monotonic() - started)  # writers queue behind each entry
