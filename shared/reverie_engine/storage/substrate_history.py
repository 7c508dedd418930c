"""The substrate at any moment, from its snapshots and its log."""

import uuid
from importlib.metadata import version

import msgspec

from reverie.protocol import subjects
from reverie.protocol.errors import Damaged
from reverie.protocol.ids import SUBSTRATE_AGENT
from reverie.protocol.times import DAY, from_datetime, now
from reverie_engine.log import integrity, streams, tail
from reverie_engine.log.bus import Bus
from reverie_engine.messages import START, Checkpoint
from reverie_engine.storage import packing, snapshots
from reverie_engine.storage.snapshots import Observer
from reverie_engine.substrate.collective import CLASSES, FOLD_VERSION, Collective, Tally

# For snapshots up to each age, the span that keeps only its newest one.
_THINNING = ((DAY, DAY // 24), (30 * DAY, DAY), (2**62, 7 * DAY))
_FOLD = snapshots.Fold(streams.SUBSTRATE, FOLD_VERSION)


class CollectiveDecoder(packing.Unpacker):
    def __init__(self, until: int | None = None) -> None:
        super().__init__(self._make)
        self.collective = Collective(until)

    def _make(self, about: bytes) -> Collective:
        self.collective.tally = msgspec.json.decode(about, type=Tally)
        return self.collective

    def finish(self) -> None:
        super().finish()
        if len(self.collective.waves) != CLASSES * 5 or len(self.collective.ids) % 16:
            raise Damaged("its columns do not fit together")


async def load(
    bus: Bus, until: int | None = None, observer: Observer | None = None
) -> tuple[Collective, Checkpoint]:
    """The state of the absorbs up to `until`, or of all, and the log position that it stands at."""
    collective, position = await starting_point(bus, until, observer)
    return collective, await tail.read(bus, streams.SUBSTRATE, collective.apply, after=position)


async def starting_point(
    bus: Bus, until: int | None, observer: Observer | None = None
) -> tuple[Collective, Checkpoint]:
    """The newest good snapshot that has no absorb later than `until`, else the empty state."""
    await integrity.audit(bus, streams.SUBSTRATE)
    loss = await integrity.accepted_loss(bus, streams.SUBSTRATE)
    early = [
        stored
        for stored in await _stored(bus)
        if isinstance(latest := stored.manifest.manifest.get("latest_ts", 0), int)
        if until is None or latest <= until
    ]
    found = await snapshots.first_sound(
        bus, early, _FOLD, loss, lambda _: CollectiveDecoder(until), observer or Observer()
    )
    return (found[1].collective, found[0].manifest.log) if found else (Collective(until), START)


async def snapshot(bus: Bus, *, if_changed: bool = False) -> snapshots.Stored | None:
    """A new snapshot, marked in the log by a `flush`; None if there was no call for one."""
    collective, position = await starting_point(bus, None)
    before = collective.status().absorbs
    position = await tail.read(bus, streams.SUBSTRATE, collective.apply, after=position)
    status = collective.status()
    if position == START or (if_changed and status.absorbs == before):
        return None
    await streams.declare_streams(bus, [streams.SNAPSHOTS])
    manifest = snapshots.Manifest(
        agent_id=SUBSTRATE_AGENT,
        manifest={
            "version": version("reverie"),
            "wavefronts": status.wavefronts,
            "clusters": status.active_clusters,
            "phi": status.phi,
            "latest_ts": collective.tally.latest_ts,
        },
        fold_version=FOLD_VERSION,
        log_seq=position.seq,
        log_stored_ns=position.stored_ns,
    )
    body = packing.pack(collective.tally, collective)
    stored = await snapshots.save(bus, manifest, body, CollectiveDecoder())
    await mark(bus, "flush", snapshot_id=manifest.event_id)
    await snapshots.prune(bus, SUBSTRATE_AGENT, thinned(await _stored(bus), now()))
    return stored


async def mark(bus: Bus, kind: str, **fields: object) -> int:
    event = {"event_id": str(uuid.uuid4()), **fields}
    return await bus.store_json(subjects.substrate_event(kind), event)


def thinned(newest_first: list[snapshots.Stored], clock: int) -> list[snapshots.Stored]:
    """The newest two, then one an hour for a day, one a day for a month, and one a week."""
    kept, taken = [], set()
    for index, stored in enumerate(newest_first):
        made = from_datetime(stored.manifest.ts)
        span = next(span for age, span in _THINNING if clock - made <= age)
        if index < 2 or (span, made // span) not in taken:
            kept.append(stored)
        taken.add((span, made // span))
    return kept


async def _stored(bus: Bus) -> list[snapshots.Stored]:
    return (await snapshots.listed(bus, SUBSTRATE_AGENT)).get(SUBSTRATE_AGENT, [])
