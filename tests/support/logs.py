"""A log in memory, with what the services would do to it: rollbacks, prunes and deletions."""

import random

import msgspec

from histories import EPOCH, SPACE, STEP, as_log, random_events
from reverie.protocol import events
from reverie.protocol.times import SECOND
from reverie_engine.hrm import stand_ins, undoing
from reverie_engine.hrm.fold import fold
from reverie_engine.hrm.pruning import Selection
from reverie_engine.hrm.tables import Hrm
from reverie_engine.messages import Message


def rich_events(seed, size):
    """Random events, with claims that are made and undone, dreams, links and strength."""
    rng, made = random.Random(seed), []
    for number, event in enumerate(random_events(seed, size, erase=seed % 3 == 0)):
        made.append(event)
        old, new = (f"m{rng.randint(0, size // 3)}" for _ in range(2))
        dream = {"content": "A dream.", "dreamed": True, "derived_from": [old]}
        others = [
            ("supersede", {"memory_id": old, "by": new, "undo": rng.random() < 0.2}),
            ("strengthen", {"memory_id": old, "gain": 0.5}),
            ("remember", dream | {"memory_id": f"d{number}"}),
            ("trust", {"source": "bo", "trust": rng.random()}),
        ]
        made += [one for one in others if rng.random() < 0.15]
    return made


class Log:
    """`hrm` is the live state. Each message is stored an hour after the one before."""

    def __init__(self, first_events):
        self.messages, self.hrm, self.seq = {}, Hrm("ada", SPACE), 0
        for kind, message in as_log(first_events):
            self.add(kind, message.data)

    @property
    def now(self):
        return (EPOCH + self.seq * STEP) * SECOND

    def add(self, kind, data):
        self.seq += 1
        self.messages[self.seq] = kind, Message(self.seq, self.now * 1000, "", data)
        fold(self.hrm, *self.messages[self.seq])

    def append(self, event):
        self.add(events.kind_of(event), msgspec.json.encode(event))

    def roll_back(self, to_seq, after_each=lambda: None):
        """The plan is made again for each event, as after a crash."""
        self.append(events.RollbackEvent(to_seq))
        refused = set()
        while self.hrm.progress.open_rollback:
            after_each()
            stages = undoing.Plan(self.hrm, self.now).stages
            event = next(e for stage in stages for e in stage() if e.event_id not in refused)
            self.append(event)
            refused.add(event.event_id)

    def prune(self, history_before, memories_before=None):
        """The sequences to delete, in the eraser's order, once the log has all that it needs."""
        self.append(Selection(self.hrm, history_before, memories_before).event())
        erasures = self.hrm.progress.erasures
        doomed = {seq: key for own in erasures.values() for seq, key in own.items()}
        self.append(events.ErasedEvent(list(doomed), [key for key in doomed.values() if key]))
        idle = [seq for seq, key in doomed.items() if not key and seq in self.messages]
        self.delete(seq for seq in idle if self.messages[seq][0] != "stand_in")
        for one in sorted(stand_ins.owed(self.hrm), key=lambda one: one.version is None):
            self.append(one)
        return sorted(doomed, reverse=True)

    def delete(self, sequences):
        for seq in sequences:
            self.messages.pop(seq, None)

    def from_zero(self):
        hrm = Hrm("ada", SPACE)
        ahead = [message for kind, message in self.messages.values() if kind == "stand_in"]
        hrm.cache(stand_ins.Expected).read_ahead(ahead, 0)
        for kind, message in self.messages.values():
            fold(hrm, kind, message)
        return hrm
