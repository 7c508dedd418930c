"""One client's work, and what it has been told.

It repeats each write, with the same event id, until it gets an answer. So at every read it knows
exactly what its agent holds.
"""

import asyncio
import itertools
import random

import reverie

TOPICS = ["garden", "violin", "train", "budget", "dentist", "harbour", "library", "kitchen"]


class Worker:
    def __init__(self, memory, seed, drop_a_write=False):
        self.memory, self.rng, self.drop_a_write = memory, random.Random(seed), drop_a_write
        self.versions = {}  # every acknowledged text of each memory that is not erased
        self.forgotten, self.erased_marks, self.violations = set(), set(), []
        self.writes, self.stopping = 0, False
        self._target = None  # for the next rollback: a log position, and the texts at it
        self._numbers = itertools.count()

    @property
    def current(self):
        return {name: own[-1] for name, own in self.versions.items() if name not in self.forgotten}

    async def run(self):
        while not self.stopping:
            actions = [self.remember] * 6 + [self.check] * 4 + [self.dream]
            if len(self.current) > 4:
                actions += [self.revise, self.revise, self.forget, self.erase, self.roll_back]
                actions += [self.prune] * (self._target is None)
            await self.rng.choice(actions)()
            await asyncio.sleep(0.05)

    async def settled(self, verb, *values, **fields):
        if verb not in ("list", "recall", "history", "stats"):
            fields["event_id"] = f"e{next(self._numbers)}"
            self.writes += 1
        while True:
            try:
                return await getattr(self.memory, verb)(*values, **fields)
            except (reverie.Unavailable, reverie.Busy):
                await asyncio.sleep(0.1)

    def text(self, name):
        version = f"{self.memory.agent_id}v{next(self._numbers)}"
        return f"The {self.rng.choice(TOPICS)} plan {mark(name)} is now {mark(version)}."

    async def remember(self):
        name = f"{self.memory.agent_id}x{next(self._numbers)}"
        text = self.text(name)
        if self.drop_a_write and len(self.versions) == 2:
            self.drop_a_write = False
        else:
            await self.settled("remember", text, memory_id=name)
        self.versions[name] = [text]

    async def revise(self):
        name = self.rng.choice(sorted(self.current))
        await self.settled("revise", name, text := self.text(name))
        self.versions[name].append(text)

    async def forget(self):
        await self.settled("forget", name := self.rng.choice(sorted(self.current)))
        self.forgotten.add(name)

    async def erase(self):
        await self.settled("erase", name := self.rng.choice(sorted(self.versions)))
        del self.versions[name]
        self.erased_marks.add(mark(name))

    async def roll_back(self):
        """Each call marks a place, or goes back to the one that is marked."""
        if self._target is None:
            self._target = (await self.settled("stats")).seq, self.current
            return
        (seq, texts), self._target = self._target, None
        await self.settled("rollback", to_seq=seq)
        before = self.current
        self.forgotten = self.versions.keys() - texts.keys()
        for name in texts.keys() & self.versions.keys():
            if before.get(name) != texts[name]:
                self.versions[name].append(texts[name])

    async def prune(self):
        """Of all history. The policy is lifted again, so that none is taken unannounced."""
        await self.settled("retention", keep_history="0s")
        await self.settled("prune")
        await self.settled("retention", keep_history="forever")
        current = self.current
        texts = {text for own in self.versions.values() for text in own}
        self.erased_marks |= {text.partition("zq ")[2] for text in texts - {*current.values()}}
        self.versions, self.forgotten = {name: [text] for name, text in current.items()}, set()

    async def dream(self):
        """A dream is allowed to fail. It must only never show in a factual read."""
        impatient = reverie.Client(self.memory.connection, self.memory.agent_id, 1, retries=False)
        try:
            await impatient.dream(mode=self.rng.choice(["rem", "nrem"]))
        except (reverie.Unavailable, reverie.Busy, reverie.Rejected):
            return

    async def check(self):
        listed = {m.memory_id: m.content for m in (await self.settled("list", 10_000)).memories}
        if listed != self.current:
            differing = sorted(dict(listed.items() ^ self.current.items()))
            self.violations.append(f"a read lost or revived a write: {differing[:5]}")
        for hit in await self.settled("recall", f"imagined {self.rng.choice(TOPICS)} scene"):
            if hit.simulated or hit.dreamed or self.current.get(hit.memory_id) != hit.content:
                self.violations.append(f"a factual read returned {hit.memory_id}")

    async def audit(self):
        await self.check()
        for name, texts in self.versions.items():
            found = [version.content for version in (await self.settled("history", name)).versions]
            if found != texts:
                self.violations.append(f"{name} has {len(found)} versions, and not {len(texts)}")


def mark(name):
    """A word that is in a memory's texts, and not in its id."""
    return f"zq{name}zq"
