"""Taking snapshots of agents and of the substrate, and choosing which to keep."""

from collections.abc import Callable, Collection
from importlib.metadata import version

from reverie.protocol import subjects, times
from reverie.protocol.ids import is_agent
from reverie_engine.hrm.fold import FOLD_VERSION
from reverie_engine.hrm.view import View
from reverie_engine.log import integrity, streams
from reverie_engine.log.bus import Bus
from reverie_engine.log.catching_up import catch_up
from reverie_engine.messages import Message
from reverie_engine.reading import memories
from reverie_engine.storage import hrm_file, snapshots
from reverie_engine.storage.projection import Projection, current_space, logged_agents
from reverie_engine.storage.snapshots import Observer

_AGENTS_AT_ONCE = 2000


async def snapshot_agents(
    bus: Bus,
    agents: Collection[str],
    keep: int,
    done: Callable[[snapshots.Stored], None],
    observer: Observer | None = None,
) -> None:
    await streams.declare_streams(bus, [streams.SNAPSHOTS])
    names = sorted(agents)
    for start in range(0, len(names), _AGENTS_AT_ONCE):
        projection = Projection(bus, await current_space(bus), observer)
        await projection.load(names[start : start + _AGENTS_AT_ONCE])
        for agent in list(projection.hrms):
            done(await snapshot_agent(projection, agent, keep))
            projection.hrms.pop(agent, None)


async def snapshot_agent(projection: Projection, agent: str, keep: int) -> snapshots.Stored:
    bus, hrm, now = projection.bus, projection.hrm(agent), times.now()
    stats = memories.stats(View(hrm, now))
    manifest = snapshots.Manifest(
        agent_id=agent,
        manifest={
            "version": version("reverie"),
            "wavefronts": stats.count + stats.synthetic,
            "count": stats.count,
            "pending": stats.pending,
            "digest": stats.digest,
        },
        fold_version=FOLD_VERSION,
        log_seq=projection.log.seq,
        log_stored_ns=projection.log.stored_ns,
        t3_seq=projection.t3.seq,
        t3_stored_ns=projection.t3.stored_ns,
        space=hrm.space,
    )
    body = hrm_file.encode(hrm, now, projection.log.seq)
    stored = await snapshots.save(bus, manifest, body, hrm_file.HrmDecoder())
    # An erasure may have swept the snapshots while this one, which has its text, was being made.
    erased_since = await _erased_after(bus, agent, projection.log.seq)
    oldest_clean = erased_since or hrm.progress.last_erasure
    # Whatever is newer than the one that this started from was tried first, and failed.
    sound = projection.started_from[agent].seq if agent in projection.started_from else 0
    good = [
        other
        for other in (await snapshots.listed(bus, agent)).get(agent, [])
        if other.manifest.log_seq >= oldest_clean and not sound < other.seq < stored.seq
    ]
    await snapshots.prune(bus, agent, good[:keep], thorough=bool(erased_since))
    if erased_since:
        return await snapshot_agent(await projection.advanced(agent), agent, keep)
    return stored


async def _erased_after(bus: Bus, agent: str, seq: int) -> int:
    """The sequence of an erase of this agent that comes after `seq`, or 0."""
    if (await streams.head(bus, streams.MEMORY)).seq > seq:
        for kind in ("erase", "erase_all", "prune"):
            subject = subjects.memory_event(agent, kind)
            found = await streams.get_message(
                bus, streams.MEMORY, seq=seq + 1, next_by_subj=subject
            )
            if found:
                return found.seq
    return 0


class ChangedAgents:
    """Finds the agents that have events beyond their newest usable snapshot."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._log = ""
        self._quiet: dict[str, int] = {}  # how far each unchanged agent has been checked

    async def agents(self) -> set[str]:
        bus = self._bus
        await integrity.audit(bus, streams.MEMORY)
        stored = await snapshots.listed(bus)
        fold = snapshots.Fold(streams.MEMORY, FOLD_VERSION, await current_space(bus))
        loss = await integrity.accepted_loss(bus, streams.MEMORY)
        found = await streams.stream_state(bus, streams.MEMORY)
        if found.created != self._log:
            self._log, self._quiet = found.created, {}
        changed, positions = set(), {}
        for agent in filter(is_agent, await logged_agents(bus)):
            newest = next(iter(stored.get(agent, [])), None)
            complete = newest and not newest.manifest.manifest.get("pending")
            if not newest or not complete or snapshots.is_outdated(newest, fold, loss):
                changed.add(agent)
            else:
                positions[agent] = max(newest.manifest.log_seq, self._quiet.get(agent, 0))

        def note(messages: list[Message]) -> None:
            changed.update(subjects.agent_and_kind(message.subject)[0] for message in messages)

        await catch_up(bus, streams.MEMORY, positions, found.last_seq, note, bodies=False)
        self._quiet = dict.fromkeys(positions.keys() - changed, found.last_seq)
        return changed
