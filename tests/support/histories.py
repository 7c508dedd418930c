"""Random event histories, and a plain fold of them to hold the HRM against."""

import json
import random
from dataclasses import dataclass, field

import numpy as np

from reverie.protocol.ids import code_of
from reverie.protocol.vectors import Space
from reverie_engine.embedding.vectors import QueryVector, dequantise, quantise
from reverie_engine.hrm.fold import fold
from reverie_engine.hrm.rows import NOT_A_VERSION
from reverie_engine.hrm.tables import Hrm
from reverie_engine.messages import Message

SPACE = Space("test-model", "1", 64)
EPOCH = 1_700_000_000  # seconds
STEP = 3600
WORDS = "tea coffee train Lisbon Porto violin garden budget dentist otter Friday blue".split()  # noqa: SIM905


def random_events(seed, size=40, erase=False, start=EPOCH):
    """(kind, body) pairs with duplicates, revisions, wrong clocks and some invalid ones."""
    rng = random.Random(seed)

    def moment():
        return start + rng.randint(-size, 2 * size) * STEP

    optional = {
        "ts": moment,
        "occurred_at": moment,
        "expires_at": lambda: moment() + size * STEP // 2,
        "importance": lambda: rng.choice([0.05, 0.5, 0.9, 7]),
        "source": lambda: rng.choice(["ada", "bo"]),
        "conversation": lambda: rng.choice(["c1", "c2"]),
        "tags": lambda: rng.sample(["a", "b", "c"], rng.randint(0, 2)),
        "metadata": lambda: {"n": rng.randint(0, 3)},
        "simulated": lambda: rng.random() < 0.4,
    }
    odds = {"ts": 0.8, "conversation": 0.7, "expires_at": 0.15, "occurred_at": 0.2}
    kinds = ["remember"] * 6 + ["revise"] * 3 + ["forget"] + ["erase"] * erase
    events = []
    for number in range(size):
        kind = rng.choice(kinds)
        event_id = rng.randint(0, number) if rng.random() < 0.1 else number
        body = {"event_id": f"e{event_id}", "memory_id": f"m{rng.randint(0, size // 3)}"}
        if kind == "remember" or (kind == "revise" and rng.random() < 0.5):
            body["content"] = " ".join(rng.choices(WORDS, k=rng.randint(1, 5))) + rng.choice(".?")
        names = optional if "content" in body or kind == "revise" else ["ts"]
        body |= {name: optional[name]() for name in names if rng.random() < odds.get(name, 0.3)}
        if kind == "remember" and number % 5 == 4:
            body["supersedes"] = [f"m{number * seed % (size // 3 + 1)}"]
        events.append((kind, body))
    return events


def as_log(events):
    """(kind, message) pairs, stored an hour apart."""
    return [
        (kind, Message(seq, (EPOCH + seq * STEP) * 10**9, "", json.dumps(body).encode()))
        for seq, (kind, body) in enumerate(events, 1)
    ]


def toy_vector(text):
    """A sum of fixed random word vectors, for tests of bookkeeping and not of meaning."""
    words = [word.strip(".?") for word in text.split()]
    draws = [np.random.default_rng(abs(code_of(word))).normal(size=64) for word in words]
    return quantise(np.sum(draws, axis=0))


def toy_query(text):
    return QueryVector(dequantise(toy_vector(text)))


def folded(log):
    hrm = Hrm("ada", SPACE)
    for kind, message in log:
        fold(hrm, kind, message)
    for row in range(len(hrm.rows)):
        if not hrm.rows.flags.values[row] & NOT_A_VERSION:
            hrm.passages.attach({row: [toy_vector(hrm.rows.content(row))]})
    return hrm


@dataclass
class PlainFold:
    """The contract's rules on dicts. Times are seconds."""

    accepted: list = field(default_factory=list)  # (seq, ts, memory_id, state or None)
    seen: set = field(default_factory=set)

    @classmethod
    def of(cls, log):
        plain = cls()
        for kind, message in log:
            plain.apply(kind, json.loads(message.data), message.seq, message.stored_ns // 10**9)
        return plain

    def apply(self, kind, body, seq, stored):
        if body["event_id"] in self.seen or body.get("importance", 0) > 1:
            return
        memory_id = body["memory_id"]
        earlier = [event for event in self.accepted if event[2] == memory_id]
        _, last_ts, _, state = earlier[-1] if earlier else (0, 0, memory_id, None)
        ts = min(body.get("ts", stored), stored)
        ts = stored if ts < last_ts else ts
        if kind == "erase":
            self.accepted = [event for event in self.accepted if event not in earlier]
        elif kind == "remember":
            self.accepted.append((seq, ts, memory_id, body | {"text_ts": ts}))
        elif state is None or (kind == "revise" and state.get("expires_at", 1e18) <= ts):
            return
        elif kind == "forget":
            self.accepted.append((seq, ts, memory_id, None))
        else:
            new_text = body.get("content", state["content"]) != state["content"]
            merged = state | body | ({"text_ts": ts} if new_text else {})
            self.accepted.append((seq, ts, memory_id, merged))
        self.seen.add(body["event_id"])

    def visible(self, clock, as_of=1e18, as_of_seq=1e18, allow_future=False, synthetic=False):
        """Each visible memory's state, by id."""
        states = {
            memory_id: state and state | {"seq": seq}
            for seq, ts, memory_id, state in self.accepted
            if ts <= as_of and seq <= as_of_seq
        }
        return {
            memory_id: state
            for memory_id, state in states.items()
            if state and state.get("expires_at", 1e18) > clock
            if (
                synthetic
                if state.get("simulated")
                else allow_future or state.get("occurred_at", state["text_ts"]) <= clock
            )
        }
