"""An agent's accepted events that are not memories: links, strength, dreams, settings."""

import msgspec
import numpy as np

from reverie.protocol import events
from reverie.protocol.ids import code_of
from reverie_engine.hrm.columns import Array, Blobs, Column, Table
from reverie_engine.hrm.references import References
from reverie_engine.hrm.rows import Rows

# Stored as their index here, so new kinds go at the end.
KINDS: tuple[type[events.JournalEvent], ...] = (
    events.LinkEvent,
    events.StrengthenEvent,
    events.IdentityEvent,
    events.TrustEvent,
    events.ImaginedEvent,
    events.DreamEvent,
    events.SupersedeEvent,
    events.RetentionEvent,
    events.ShareEvent,
    events.NameEvent,
    events.SuggestEvent,
)
GONE = 255  # the kind of an erased entry


class Journal(Table):
    name = "journal"

    def __init__(self) -> None:
        self.seq = Column("q", "seq")
        self.stored_at = Column("q", "stored_at")
        self.ts = Column("q", "ts")
        self.kind = Column("B", "kind")
        self.key = Column("q", "key")  # a hash of what it is looked up by
        self.gain = Column("d", "gain")  # of a `strengthen`; or a suggestion's confidence
        self.bodies = Blobs("bodies")
        self.cites = References("cites")

    def __len__(self) -> int:
        return len(self.seq)

    def add(
        self, event: events.JournalEvent, seq: int, stored_at: int, ts: int, rows: Rows
    ) -> None:
        self.cites.add(len(self), event.sources(), rows)
        self.seq.append(seq)
        self.stored_at.append(stored_at)
        self.ts.append(ts)
        self.kind.append(KINDS.index(type(event)))
        self.key.append(code_of(event.key()))
        self.gain.append(getattr(event, "gain", 0) or getattr(event, "confidence", 0))
        self.bodies.add(msgspec.json.encode(event))

    def event(self, index: int) -> events.JournalEvent:
        kind: type[events.JournalEvent] = KINDS[self.kind.values[index]]
        return msgspec.json.decode(self.bodies[index], type=kind)

    def of_kind(
        self, kind: type[events.JournalEvent], mask: Array, key: str | None = None
    ) -> Array:
        """The entries of the mask that have this kind, and this key if one is given."""
        found: Array = mask & (self.kind.view()[: len(mask)] == KINDS.index(kind))
        if key is not None:
            found &= self.key.view()[: len(mask)] == code_of(key)
        return found

    def latest(self, kind: type[events.N], mask: Array, key: str | None = None) -> events.N | None:
        found = np.flatnonzero(self.of_kind(kind, mask, key))
        return msgspec.json.decode(self.bodies[found[-1]], type=kind) if len(found) else None

    def setting(self, kind: type[events.N]) -> events.N | None:
        """The one in force, whatever past a read asks about."""
        index = bytes(self.kind.values).rfind(KINDS.index(kind))
        return msgspec.json.decode(self.bodies[index], type=kind) if index >= 0 else None

    def citations(self, entries: Array) -> tuple[Array, Array]:
        """The entry and the cited memory's first row, for each citation of the masked entries."""
        owners = self.cites.owner.view()
        owners = owners[: np.searchsorted(owners, np.int32(len(entries)))]
        chosen = np.flatnonzero(entries[owners])
        return owners[chosen], self.cites.origin.view()[chosen]
