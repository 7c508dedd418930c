"""Agents' HRMs, from their newest good snapshots and then the log and T3_MEMORY.

Whatever it starts from, a load gives what a fold from event zero would. A snapshot that cannot be
trusted is passed over, and a vector that is missing leaves its row pending.
"""

import asyncio
import ctypes
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import groupby
from operator import attrgetter

from reverie.protocol import subjects
from reverie.protocol.ids import is_agent
from reverie.protocol.times import NEVER
from reverie.protocol.vectors import DEFAULT_SPACE, Space
from reverie_engine.hrm.fold import FOLD_VERSION, fold
from reverie_engine.hrm.stand_ins import Expected
from reverie_engine.hrm.tables import Hrm
from reverie_engine.log import integrity, state, streams, tail
from reverie_engine.log.bus import Bus
from reverie_engine.log.catching_up import catch_up
from reverie_engine.messages import START, Checkpoint, Message
from reverie_engine.storage import hrm_file, snapshots
from reverie_engine.storage.snapshots import Observer
from reverie_engine.storage.vectors import join

SPACE_KEY = "space"
_SNAPSHOTS_AT_ONCE = 8
_RELEASE_EVERY = 100_000  # messages
_MOST_UNINDEXED = 1024  # rows, which the next read has to index first


# glibc keeps the holes that growing columns leave behind: a tenth of a large HRM's size.
_release_freed = getattr(ctypes.CDLL(None) if sys.platform == "linux" else None, "malloc_trim", int)


class Projection:
    def __init__(self, bus: Bus, space: Space, observer: Observer | None = None) -> None:
        self.bus, self.space = bus, space
        self.hrms: dict[str, Hrm] = {}
        self.log = self.t3 = START  # how far every HRM here has been loaded
        self.late: list[int] = []  # T3 messages that hold the text of an erased version
        self.started_from: dict[str, snapshots.Stored] = {}
        self.on_change: Callable[[Hrm], None] = lambda hrm: None
        self._observer = observer or Observer()

    def hrm(self, agent: str) -> Hrm:
        """The agent's HRM; an empty one, which is not kept, if it has no events."""
        return self.hrms.get(agent) or Hrm(agent, self.space)

    def apply_log(self, messages: list[Message]) -> None:
        for hrm in self._fold(messages):
            if hrm.postings.behind(hrm.rows) >= _MOST_UNINDEXED:
                hrm.settle()
            self.on_change(hrm)

    def _fold(self, messages: list[Message]) -> Iterable[Hrm]:
        """The HRMs that changed."""
        changed = {}
        for subject, run in groupby(messages, attrgetter("subject")):
            agent, kind = subjects.agent_and_kind(subject)
            hrm = changed[agent] = self.hrms[agent] = self.hrm(agent)
            fold(hrm, kind, *run)
        return changed.values()

    def apply_t3(self, messages: list[Message]) -> None:
        changed = {}
        for subject, run in groupby(messages, attrgetter("subject")):
            if hrm := self.hrms.get(subjects.workspace_of(subject)):
                changed[hrm.agent] = hrm
                self.late += join(hrm, run)
        for hrm in changed.values():
            self.on_change(hrm)

    async def load(
        self,
        agents: Collection[str] | None = None,
        *,
        from_snapshots: bool = True,
        vectors: bool = True,
        salvage: bool = False,
    ) -> None:
        """Builds these agents, or all, as of now. Only to `salvage` does it read a damaged log."""
        if not salvage:
            await integrity.audit(self.bus, streams.MEMORY)
        stored = {}
        if from_snapshots:
            only = next(iter(agents)) if agents and len(agents) == 1 else "*"
            stored = await snapshots.listed(self.bus, only)
        # In this order, nothing that is read refers to a part of the log that is not.
        self.t3 = await streams.head(self.bus, streams.T3) if vectors else START
        self.log = await streams.head(self.bus, streams.MEMORY)
        names: Collection[str] = await logged_agents(self.bus) if agents is None else agents
        await self._restore_all({name: stored[name] for name in names if name in stored}, salvage)
        from_log, from_t3 = dict.fromkeys(names, 0), dict.fromkeys(names, 0)
        for name, snapshot in self.started_from.items():
            from_log[name] = snapshot.manifest.log_seq
            if vectors and await streams.still_has(self.bus, streams.T3, snapshot.manifest.t3):
                from_t3[name] = snapshot.manifest.t3_seq
            else:
                self.hrms[name].announced.view()[:] = False
        for agent, own in (await self._later_messages("stand_in", from_log, self.log.seq)).items():
            hrm = self.hrms[agent] = self.hrm(agent)
            hrm.cache(Expected).read_ahead(own, from_log[agent])
        await self._catch_up(from_log, from_t3)
        if self._missed_something():
            self.hrms, self.started_from = {}, {}
            await self.load(agents, from_snapshots=from_snapshots, vectors=vectors, salvage=salvage)

    async def advanced(self, agent: str) -> "Projection":
        """A projection of this one agent, as of now. It takes over the agent's HRM."""
        later = Projection(self.bus, self.space, self._observer)
        if agent in self.hrms:
            later.hrms[agent] = self.hrms.pop(agent)
        later.t3 = await streams.head(self.bus, streams.T3)
        later.log = await streams.head(self.bus, streams.MEMORY)
        await later._catch_up({agent: self.log.seq}, {agent: self.t3.seq})
        if later._missed_something():
            later.hrms = {}
            await later.load([agent])
        return later

    def _missed_something(self) -> bool:
        return any(hrm.cache(Expected).missed for hrm in self.hrms.values())

    async def _catch_up(self, from_log: dict[str, int], from_t3: dict[str, int]) -> None:
        await self._read(from_log, from_t3)
        while await self._may_be_overtaken(dict.fromkeys(from_log, self.log.seq)):
            from_log = dict.fromkeys(from_log, self.log.seq)
            self.log = await streams.head(self.bus, streams.MEMORY)
            await self._read(from_log, dict.fromkeys(from_t3, self.t3.seq))

    async def _may_be_overtaken(self, positions: dict[str, int]) -> bool:
        """Messages may have been deleted ahead of the reading. The log says so, further on.

        A prune's record can lie before the position, while the stand-ins for what it took do not.
        """
        kinds = ("erased", "stand_in")
        return any([await self._later_messages(kind, positions, NEVER) for kind in kinds])

    async def _later_messages(
        self, kind: str, positions: dict[str, int], until: int
    ) -> dict[str, list[Message]]:
        """Each agent's messages of a rare kind, after its position."""
        found = defaultdict[str, list[Message]](list)

        def collect(messages: list[Message]) -> None:
            for message in messages:
                agent = subjects.agent_and_kind(message.subject)[0]
                if positions.get(agent, NEVER) < message.seq <= until:
                    found[agent].append(message)

        alone = len(positions) == 1 and is_agent(*positions)
        subject = subjects.memory_event(next(iter(positions)) if alone else "*", kind)
        after = min(positions.values(), default=0)
        if await streams.get_message(self.bus, streams.MEMORY, seq=after + 1, next_by_subj=subject):
            await tail.read(
                self.bus, streams.MEMORY, collect, subject=subject, after=Checkpoint(after)
            )
        return found

    async def _read(self, from_log: dict[str, int], from_t3: dict[str, int]) -> None:
        read = 0

        def advance(amount: int) -> None:
            nonlocal read
            self._observer.advance(amount)
            if (read + amount) // _RELEASE_EVERY > read // _RELEASE_EVERY:
                _release_freed(0)
            read += amount

        for stream, positions, head, apply, stage in (
            (streams.MEMORY, from_log, self.log, self._fold, "events"),
            (streams.T3, from_t3, self.t3, self.apply_t3, "vectors"),
        ):
            self._observer.stage(stage, head.seq - min(positions.values(), default=0), "seq")
            await catch_up(self.bus, stream, positions, head.seq, apply, advance)
        for hrm in self.hrms.values():
            await close_finished_erasures(self.bus, hrm)
            while hrm.postings.behind(hrm.rows):
                hrm.postings.step(hrm.rows)
                await asyncio.sleep(0)
            hrm.settle()
        if read >= _RELEASE_EVERY:
            _release_freed(0)

    async def _restore_all(self, stored: dict[str, list[snapshots.Stored]], salvage: bool) -> None:
        loss = None if salvage else await integrity.accepted_loss(self.bus, streams.MEMORY)
        self._observer.stage("snapshot", sum(own[0].manifest.size for own in stored.values()), "B")
        queue, ours = iter(stored.items()), snapshots.Fold(streams.MEMORY, FOLD_VERSION, self.space)

        def decoder_for(manifest: snapshots.Manifest) -> hrm_file.HrmDecoder:
            return hrm_file.HrmDecoder(expected=(manifest.agent_id, manifest.log_seq))

        async def work() -> None:
            for agent, own in queue:
                found = await snapshots.first_sound(
                    self.bus, own, ours, loss, decoder_for, self._observer
                )
                if found:
                    self.started_from[agent], self.hrms[agent] = found[0], found[1].hrm

        await asyncio.gather(*(work() for _ in range(_SNAPSHOTS_AT_ONCE)))


async def close_finished_erasures(bus: Bus, hrm: Hrm) -> None:
    """Closes those that the log says are finished, if their messages are really gone."""
    erasures = hrm.progress.erasures
    causes = [cause for cause in erasures if cause <= hrm.progress.said_erased]
    doomed = [seq for cause in causes for seq in erasures[cause]]
    if causes and not await integrity.holds_any(bus, streams.MEMORY, doomed):
        for cause in causes:
            erasures.pop(cause, None)


async def logged_agents(bus: Bus) -> dict[str, int]:
    """Every name in the log's subjects, valid or not, with roughly its number of events."""
    events = Counter[str]()
    for subject, count in (await streams.stored_subjects(bus, streams.MEMORY)).items():
        events[subjects.agent_and_kind(subject)[0]] += count
    return events


async def current_space(bus: Bus) -> Space:
    """The space of the model that recall last ran with."""
    found = await state.get(bus, SPACE_KEY, Space)
    return found[0] if found else DEFAULT_SPACE
