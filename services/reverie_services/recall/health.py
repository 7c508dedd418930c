"""Recall's status: its own state, whether the log takes writes, and the other shards."""

import asyncio

from reverie.protocol.admin import Figures, ServiceStatus
from reverie.protocol.errors import Unavailable
from reverie_engine.log import state, streams
from reverie_engine.log.bus import QUICK_TIMEOUT
from reverie_engine.reading.memories import rejected_count
from reverie_engine.serving.sharding import Shard
from reverie_engine.serving.status import out_of_reach, service_status, with_problems
from reverie_services.recall.live import Live

_SHARD_SECONDS = QUICK_TIMEOUT + 1  # long enough for its own checks
_PROBE = "." * 5000  # a shorter one might fit in the last page of a file


def name_of(shard: Shard) -> str:
    """Under this name, a replica of the shard answers for that shard alone."""
    return f"recall.{shard.name}"


async def of_all_shards(live: Live) -> ServiceStatus:
    """Whichever replica answers, recall is ready only if every agent is served."""
    shards = [Shard(number, live.shard.count) for number in range(1, live.shard.count + 1)]
    shards.remove(live.shard)
    own, *others = await asyncio.gather(
        of_this_shard(live),
        *(service_status(live.bus, name_of(shard), _SHARD_SECONDS) for shard in shards),
    )
    stopping, lesser = list[str](), list[str]()
    for shard, status in zip(shards, others, strict=True):
        if status.problem:
            (lesser if status.ready else stopping).append(f"shard {shard.name}: {status.problem}")
    return with_problems(own, stopping, lesser)


async def of_this_shard(live: Live) -> ServiceStatus:
    log, derived, writes = await asyncio.gather(
        out_of_reach(live.bus, [streams.MEMORY]),
        out_of_reach(live.bus, [streams.T3]),
        _write_failure(live),
    )
    problem = live.follower.problem or live.follower.read_failure
    status = ServiceStatus("recall", problem is None, problem, _figures(live))
    return with_problems(status, log or writes, derived + live.bus.problems.current())


async def _write_failure(live: Live) -> list[str]:
    """A server with a full disk still describes its streams."""
    try:
        async with asyncio.timeout(QUICK_TIMEOUT):
            await state.put(live.bus, "probe", _PROBE)
    except (Unavailable, TimeoutError) as error:
        return [f"NATS takes no writes: {str(error) or 'it does not answer'}"]
    return []


def _figures(live: Live) -> Figures:
    hrms, away = live.agents.hrms.values(), live.agents.away.values()
    return {
        "agents": len(hrms) + len(away),
        "in_memory": len(hrms),
        "lag": live.follower.lag,
        "pending": live.announcer.waiting(),
        "rejected": sum(map(rejected_count, hrms)) + sum(summary.rejected for summary in away),
        "erasing": sum(bool(hrm.progress.erasures) for hrm in hrms),
        "embedded": live.embedder.embedded,
        "refused": live.announcer.refused,
        "from_snapshots": live.agents.from_snapshots,
        "model": live.embedder.space.model,
        "shard": live.shard.name,
    }
