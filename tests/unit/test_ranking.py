"""The ranking, with the real model and no server."""

import random

import numpy as np
import pytest

from notes import CHAT, CHAT_QUESTIONS, NOTES
from reverie.protocol.times import format_time
from reverie_engine.embedding.vectors import QueryVector, dequantise, quantise
from reverie_engine.hrm.fold import fold
from reverie_engine.messages import Message
from reverie_engine.ranking import scan
from reverie_engine.text.dates import named_periods
from stores import BACKGROUND, NOW, order, recall, search, store, vectors_of


def test_notes_rank_no_worse_than_cosine_or_bm25_alone():
    hrm, ranks = store(BACKGROUND), {"ours": [], "cosine": [], "bm25": []}
    for row, (note, question) in enumerate(NOTES):
        for query in (question, " ".join(note.split()[1:3])):
            hits = recall(hrm, query, k=len(NOTES))
            by_cosine = sorted(hits, key=lambda hit: -hit.similarity)
            ranks["ours"].append([hit.memory_id for hit in hits].index(str(row)) + 1)
            ranks["cosine"].append([hit.memory_id for hit in by_cosine].index(str(row)) + 1)
            bm25 = search(hrm, query).search.scan.bm25
            ranks["bm25"].append(np.count_nonzero(bm25 >= bm25[row]))
    mrr = {name: np.mean(1 / np.array(own)) for name, own in ranks.items()}
    assert mrr["ours"] >= max(mrr["cosine"], mrr["bm25"], 0.9), mrr


def test_an_answer_is_found_through_its_question():
    turns = [{"content": text, "source": who, "conversation": "chat"} for who, text in CHAT]
    hrm = store(turns + BACKGROUND)
    for question, answer in CHAT_QUESTIONS:
        assert answer in order(hrm, question, k=3), question


def test_a_note_borrows_nothing_from_the_notes_beside_it():
    shuffled = random.Random(0).sample(BACKGROUND, len(BACKGROUND))
    first, second = (
        {hit.content: hit.score for hit in recall(store(notes), "food allergy", k=50)}
        for notes in (BACKGROUND, shuffled)
    )
    assert first == pytest.approx(second, abs=1e-5)


@pytest.mark.parametrize("size", [0, 1, 3])
def test_a_tiny_store_works(size):
    for row in range(max(size, 1)):
        found = order(store(BACKGROUND[:size]), NOTES[row][1])
        assert len(found) == size and found[:1] == [row][:size]


@pytest.mark.parametrize("better", [{"ts": "2026-06-01"}, {"importance": 0.6}])
@pytest.mark.parametrize("place", [0, 150, 300])
def test_of_equals_the_newer_or_more_important_comes_first(better, place):
    equals = [{"content": "The gate code is on the fridge", "ts": "2025-01-01"}] * 300
    equals.insert(place, equals[0] | better)
    assert order(store(equals + BACKGROUND), "gate code")[0] == place


@pytest.mark.parametrize("source", [None, "assistant"])
@pytest.mark.parametrize(
    ("query", "wanted", "decoy"),
    [
        ("ERR-4711", "The job died with ERR-4711, again.", "I got ERR-{n}711 and ERR 4711 errors"),
        ("bo.li@example.com", "Write to <bo.li@example.com>.", "I am bo{n}@example.com, says Li"),
        ("/etc/app/db.conf", "It reads /etc/app/db.conf first", "My db conf is /etc/app/{n}.conf"),
        ("zoe cafe", "Zoë runs the Café Müller", "Note {n}: Chloe runs a bakery"),
        ("寿司", "昨日は友達と寿司を食べに行きました", "昨日は友達と映画を{n}本見ました"),
        ("图书馆", "我明天下午要去图书馆还书", "我明天下午{n}点要去体育馆"),
    ],
)
def test_exact_tokens_are_found(query, wanted, decoy, source):
    talk = {"conversation": "c"} if source else {}
    decoys = [{"content": decoy.format(n=n)} | talk for n in (1, 2, 3, 5, 6, 7, 8, 9)]
    hrm = store(
        [*decoys[:4], {"content": wanted, "source": source} | talk, *decoys[4:], *BACKGROUND]
    )
    assert 4 in order(hrm, query, k=1 if not source or query.isascii() else 10)


def test_a_fact_at_the_end_of_2000_words_is_found_in_other_words():
    rng = random.Random(0)
    subjects = ["The committee", "The board", "Each department", "The auditor", "The chair"]
    actions = [
        "reviewed the agenda",
        "postponed the vote",
        "noted the minutes",
        "approved item six",
    ]
    filler = " ".join(f"{rng.choice(subjects)} {rng.choice(actions)}." for _ in range(400))
    text = f"{filler} Afterwards Ines mentioned that her daughter keeps bees on the roof."
    hrm = store([{"content": text, "ts": "2026-01-01"}, *BACKGROUND])
    assert len(text.split()) > 2000
    assert 0 in order(hrm, "Who has a child with a beehive?", k=3)


def test_a_date_in_a_query_raises_that_time_and_filters_nothing():
    days = ["2023-02-10", "2023-05-10", "2026-06-10", "2026-06-16"]
    hrm = store(
        [{"content": "We had dinner at the harbour", "ts": day, "tags": [day]} for day in days]
    )
    assert order(hrm, "dinner in May 2023") == [1, 3, 2, 0]
    assert order(hrm, "dinner last week")[0] == 2
    assert order(hrm, "dinner last week", at="2023-02-15", allow_future=False) == [0]
    assert order(hrm, "May I ask about dinner on port 2023") == [3, 2, 1, 0]


@pytest.mark.parametrize(
    ("query", "first", "after"),
    [
        ("on 8 May, 2023", "2023-05-08", "2023-05-09"),
        ("by Sept. 3rd 2024?", "2024-09-03", "2024-09-04"),
        ("in 2023", "2023-01-01", "2024-01-01"),
        ("what about 2025-11", "2025-11-01", "2025-12-01"),
        ("the summer of 2022", "2022-06-01", "2022-09-01"),
        ("yesterday", "2026-06-16", "2026-06-17"),
        ("last Friday", "2026-06-12", "2026-06-13"),
        ("last weekend", "2026-06-13", "2026-06-15"),
        ("last March", "2026-03-01", "2026-04-01"),
        ("two months ago", "2026-04-01", "2026-05-01"),
        ("the past 3 days", "2026-06-14", "2026-06-18"),
        ("the last week of August 2023", "2023-08-01", "2023-09-01"),
    ],
)
def test_named_periods(query, first, after):
    assert [(format_time(a)[:10], format_time(b)[:10]) for a, b in named_periods(query, NOW)] == [
        (first, after)
    ]


@pytest.mark.parametrize(
    "query",
    [
        "May I ask",
        "port 2023",
        "this may help",
        "they march on",
        "a bad fall",
        "RFC 2024",
        "Jan said",
    ],
)
def test_these_are_not_dates(query):
    assert named_periods(query, NOW) == []


def test_explain_adds_up_and_similarity_is_absolute():
    hrm = store(BACKGROUND)
    hits = recall(hrm, "Is Marta allergic?", explain=True, harmonic=0.1)
    assert all(sum(hit.explain.values()) == pytest.approx(hit.score) for hit in hits)
    assert hits[0].explain["keywords"] > 0 < hits[0].explain["meaning"]
    assert hits[0].similarity == recall(store(BACKGROUND[:1]), "Is Marta allergic?")[0].similarity
    assert order(hrm, "Is Marta allergic?", min_similarity=0.4) == [0]
    assert order(hrm, "quantum chromodynamics", min_similarity=0.4) == []


def test_the_sign_scan_keeps_what_an_exact_scan_finds(monkeypatch):
    rng = np.random.default_rng(0)
    real = np.array([dequantise(vectors_of(text)[0]) for pair in NOTES for text in pair])
    mixes = rng.dirichlet(np.full(len(real), 0.05), 12_000) @ real
    mixes += rng.normal(0, 0.02, mixes.shape)
    hrm = store([])
    for row, mix in enumerate(mixes):
        fold(hrm, "remember", Message(row + 1, NOW * 1000, "", b'{"content": "x%d"}' % row))
        hrm.passages.attach({row: [quantise(mix)]})

    def tops():
        found = [search(hrm, "the").finish(QueryVector(query), 1 << 20) for query in real]
        return {(number, hit.seq) for number, hits in enumerate(found) for hit in hits}

    scanned = tops()
    monkeypatch.setattr(scan, "SMALL_STORE", len(mixes))
    assert len(scanned & tops()) >= 0.99 * len(scanned)


def test_what_reads_build_counts_in_an_agents_size():
    hrm = store([{"content": "Tea", "conversation": "c", "metadata": {"n": n}} for n in range(500)])
    recall(hrm, "tea")
    before = hrm.size()
    assert len(recall(hrm, "tea", where={"n": {"$lt": 3}})) == 3
    assert hrm.size() > before + 500 * 4


def test_reads_of_an_unchanged_store_each_follow_their_own_clock():
    hrm = store([{"content": "The gate code is 4711", "expires_at": "2026-07-01"}])
    clocks = ["2026-06-20", "2026-06-30", "2026-07-01", "2026-08-01", "2026-06-30"]
    assert [len(recall(hrm, "gate code", at=at)) for at in clocks] == [1, 1, 0, 0, 1]
