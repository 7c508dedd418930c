import json
import random
from itertools import chain, groupby
from operator import itemgetter

import msgspec
import pytest

from histories import (
    EPOCH,
    SPACE,
    STEP,
    WORDS,
    PlainFold,
    as_log,
    folded,
    random_events,
    toy_query,
    toy_vector,
)
from reverie.protocol.reads import List, Recall
from reverie.protocol.times import SECOND
from reverie.protocol.views import ReadRequest
from reverie_engine.hrm.export import accepted_events
from reverie_engine.hrm.fold import fold
from reverie_engine.hrm.tables import Hrm
from reverie_engine.messages import Message
from reverie_engine.reading import memories
from reverie_engine.reading.recall import PreparedRecall
from reverie_engine.reading.views import view_of

NOW = (EPOCH + 1000 * STEP) * SECOND
ROOM = 1 << 20


def listed(hrm, **fields):
    request = List(limit=1000, **fields)
    return memories.list_memories(view_of(hrm, request, NOW), request, ROOM).memories


def digest(hrm, **fields):
    return memories.stats(view_of(hrm, ReadRequest(**fields), NOW)).digest


def ranked(hrm, query, **fields):
    request = Recall(query, **fields)
    hits = PreparedRecall(view_of(hrm, request, NOW), request).finish(toy_query(query), ROOM)
    return [(hit.memory_id, hit.score) for hit in hits]


def moments(rng, count):
    return [EPOCH + rng.randint(-40, 60) * STEP for _ in range(count)]


@pytest.mark.parametrize("seed", range(60))
def test_masks_equal_a_plain_fold(seed):
    log = as_log(random_events(seed, erase=seed % 2))
    hrm, plain, rng = folded(log), PlainFold.of(log), random.Random(seed)
    for as_of, at in zip(moments(rng, 12), moments(rng, 12), strict=True):
        cut = rng.choice([{}, {"as_of": as_of}, {"as_of_seq": rng.randint(0, 45)}])
        future, synthetic = rng.random() < 0.3, rng.random() < 0.3
        expected = plain.visible(at, allow_future=future, synthetic=synthetic, **cut)
        filters, passes = rng.choice(
            [
                ({}, lambda state: True),
                ({"source": "ada"}, lambda state: state.get("source") == "ada"),
                ({"tags": ["a"]}, lambda state: "a" in state.get("tags", [])),
                (
                    {"where": {"n": {"$gte": 2}}},
                    lambda state: state.get("metadata", {}).get("n", 0) >= 2,
                ),
            ]
        )
        found = listed(
            hrm, at=at, allow_future=future, include_synthetic=synthetic, **cut, **filters
        )
        assert {m.memory_id: (m.seq, m.content, m.importance) for m in found} == {
            memory_id: (state["seq"], state["content"], state.get("importance", 0.5))
            for memory_id, state in expected.items()
            if passes(state)
        }


@pytest.mark.parametrize("seed", range(40))
def test_the_past_ranks_as_a_store_fed_only_the_past(seed):
    log = as_log(random_events(seed, size=60))
    hrm, rng = folded(log), random.Random(seed)
    accepted = PlainFold.of(log).accepted
    for as_of in moments(rng, 4):
        past = folded([log[seq - 1] for seq, ts, *_ in accepted if ts <= as_of])
        query = " ".join(rng.sample(WORDS, 2))
        assert digest(hrm, as_of=as_of) == digest(past)
        assert ranked(hrm, query, as_of=as_of) == ranked(past, query, at=as_of)


@pytest.mark.parametrize("seed", range(40))
def test_an_export_folds_to_the_same_digest_at_every_time(seed):
    hrm = folded(as_log(random_events(seed, erase=True)))
    exported = [
        (event["kind"], Message(seq, NOW * 1000, "", msgspec.json.encode(event)))
        for seq, event in enumerate(accepted_events(hrm), 1)
    ]
    copy = folded(exported)
    assert len(copy.skipped) == 0
    for as_of in [None, *moments(random.Random(seed), 10)]:
        assert digest(copy, as_of=as_of) == digest(hrm, as_of=as_of)


@pytest.mark.parametrize("seed", range(20))
def test_synthetic_rows_do_not_move_factual_scores(seed):
    facts = [(kind, body | {"simulated": False}) for kind, body in random_events(seed, size=60)]
    dreams = [
        ("remember", {"content": f"{word} tea", "dreamed": True, "conversation": "c1", "ts": EPOCH})
        for word in WORDS
    ]
    before, after = folded(as_log(facts)), folded(as_log(facts + dreams))
    assert ranked(after, "tea garden") == ranked(before, "tea garden") != []


@pytest.mark.parametrize("seed", range(30))
def test_a_run_of_events_folds_as_they_do_one_by_one(seed):
    rng, events = random.Random(seed), random_events(seed, size=300, erase=True)
    for _, body in events:
        if rng.random() < 0.1:
            body["derived_from"] = [f"m{rng.randint(0, 100)}"]
        if rng.random() < 0.2:
            body |= {"embedding": [rng.randint(1, 2)] + [1] * 63, "embedding_model": SPACE.model}
    long_runs = [sorted(events[n : n + 60], key=itemgetter(0)) for n in range(0, 300, 60)]
    singly, together = Hrm("ada", SPACE), Hrm("ada", SPACE)
    for kind, run in groupby(as_log(chain(*long_runs)), itemgetter(0)):
        messages = [message for _, message in run]
        fold(together, kind, *messages)
        for message in messages:
            fold(singly, kind, message)
    assert together.progress == singly.progress and len(singly.lineage) + len(singly.rows) > 50
    for (name, ours), (_, theirs) in zip(together.columns(), singly.columns(), strict=True):
        assert ours.values == theirs.values, name


def test_the_indexes_stay_right_through_merges():
    rng = random.Random(0)
    bodies = [{"content": f"n{n}", "tags": rng.sample("abcdef", 2)} for n in range(20_000)]
    events = [("remember", body | {"event_id": str(n)}) for n, body in enumerate(bodies)]

    hrm = folded([])
    for kind, message in as_log(events + events[::97]):
        fold(hrm, kind, message)
        if message.seq % 7 == 0 and message.seq < 3000:
            hrm.settle()
    stats = memories.stats(view_of(hrm, ReadRequest(tags=["a", "b"]), NOW * 2))
    assert len(hrm.rows) == len(bodies)
    assert stats.count == sum(set(body["tags"]) == {"a", "b"} for body in bodies)


def test_the_fold_survives_any_damage_to_an_event():
    rng, intact = random.Random(1), as_log(random_events(1, size=1500, erase=True))
    junk = [None, "", -1, 1e308, 10**30, [], {}, [[1]], "\0", True, "0001-01-01T00:00:00+23:59"]
    for _, message in intact:
        if rng.random() < 0.5:
            body = json.loads(message.data)
            body[rng.choice([*body, "embedding", "derived_from"])] = rng.choice(junk)
            message.data = json.dumps(body).encode()
        else:
            data = bytearray(message.data)
            data[rng.randrange(len(data))] = rng.randrange(256)
            message.data = bytes(data)
    hrm = folded(intact)
    assert len(hrm.rows) + len(hrm.skipped) + len(hrm.progress.erasures) >= len(intact)
    assert listed(hrm, allow_future=True)


def test_a_write_while_the_query_is_embedded_changes_no_score():
    rng, hrm, request = random.Random(1), folded([]), Recall("ab-3 tea")
    texts = [" ".join(rng.choices(WORDS, k=3)) + f" ab-{n}" for n in range(20)]
    for kind, message in as_log(("remember", {"content": t, "conversation": "c"}) for t in texts):
        before, overtaken = (
            ranked(hrm, request.query),
            PreparedRecall(view_of(hrm, request, NOW), request),
        )
        fold(hrm, kind, message)
        hrm.passages.attach({message.seq - 1: [toy_vector(texts[message.seq - 1])]})
        hrm.settle()
        hits = overtaken.finish(toy_query(request.query), ROOM)
        assert [(hit.memory_id, hit.score) for hit in hits] == before
