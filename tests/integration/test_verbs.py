"""Each verb, through the client and a real service."""

import asyncio
import json
from datetime import UTC, date, datetime

import numpy as np
import pytest

import reverie
from histories import as_log, folded
from reverie.protocol.vectors import DEFAULT_SPACE
from reverie_engine.embedding.models import load_model
from reverie_engine.embedding.sources import ModelSettings
from reverie_engine.hrm import where
from reverie_engine.hrm.where import matching
from servers import services


def ids(memories):
    return [memory.memory_id for memory in memories]


async def test_a_revised_fact_has_a_past(memory):
    await memory.remember("Ada lives in Porto", memory_id="home", ts="2026-01-01", tags=["place"])
    await memory.revise("home", "Ada lives in Lisbon", ts=datetime(2026, 6, 1, tzinfo=UTC))
    (now,) = await memory.recall("where does Ada live?")
    (then,) = await memory.recall("where does Ada live?", as_of=date(2026, 5, 15))
    assert (now.content, now.tags, now.occurred_at.month) == ("Ada lives in Lisbon", ["place"], 6)
    assert then.content == "Ada lives in Porto"
    assert len(await memory.recall("Ada", known_at="2026-05-15")) == 0
    await memory.forget("home")
    assert [v.ended_by for v in (await memory.history("home")).versions] == ["revise", "forget"]
    with pytest.raises(reverie.NotFound, match="forgotten"):
        await memory.get("home")
    with pytest.raises(reverie.Rejected, match="forgotten"):
        await memory.revise("home", importance=1)
    assert (await memory.stats()).rejected == 0


async def test_a_viewpoint_repeats_a_read(memory):
    written = await memory.remember_many([{"content": f"Tea number {n}"} for n in range(5)])
    first = await memory.recall("tea", after_seq=written.seq)
    await memory.remember("More tea")
    await memory.forget(written.memory_ids[0])
    assert await memory.recall("tea", as_of_seq=first.view.seq, at=first.view.at) == first


async def test_every_write_can_be_retried(memory):
    writes = [
        lambda: memory.remember("One", event_id="a"),
        lambda: memory.remember_many([{"content": "Two"}, {"content": "Three"}], event_id="b"),
        lambda: memory.forget(all=True, event_id="c"),
    ]
    first = [await write() for write in writes]
    await memory.remember("Added since")
    assert [await write() for write in writes] == first
    assert first[2].count == 3
    assert (await memory.stats()).count == 1


async def test_concurrent_retries_apply_once(memory):
    replies = await asyncio.gather(*(memory.remember("Once", event_id="e") for _ in range(8)))
    assert all(reply == replies[0] for reply in replies)
    assert len((await memory.history(replies[0].memory_id)).versions) == 1


async def test_gates_keep_dreams_out(memory):
    await memory.remember_many(
        [
            {"memory_id": "fact", "content": "A trip"},
            {"memory_id": "plan", "content": "Next trip", "occurred_at": "2999-01-01"},
            {
                "memory_id": "dream",
                "content": "A trip",
                "dreamed": True,
                "occurred_at": "2999-01-01",
            },
            {
                "memory_id": "gone",
                "content": "A trip",
                "ts": "2020-01-01",
                "expires_at": "2021-01-01",
            },
            {"memory_id": "faded", "content": "Old trip", "ts": "2001-01-01", "importance": 0.05},
        ]
    )
    for view, expected in [
        ({}, {"fact", "plan"}),
        ({"allow_future": False}, {"fact"}),
        ({"include_synthetic": True}, {"fact", "plan", "dream"}),
        ({"allow_future": True}, {"fact", "plan", "dream"}),
        ({"allow_future": True, "include_synthetic": False}, {"fact", "plan"}),
        ({"include_faded": True}, {"fact", "plan", "faded"}),
        ({"as_of": "2020-06-01"}, {"gone"}),
    ]:
        assert set(ids(await memory.recall("trip", **view))) == expected, view
    stats = await memory.stats()
    assert (stats.count, stats.synthetic) == (3, 1)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"n": 1}, "a"),
        ({"n": True}, "c"),
        ({"n": {"$ne": 1}}, "bcd"),
        ({"n": {"$gt": 1, "$lte": 2.5}}, "b"),
        ({"day": {"$gte": "2026-02"}}, "b"),
        ({"n": {"$in": [1.0, 2.5]}}, "ab"),
        ({"$or": [{"n": 1}, {"$and": [{"user.id": 7}, {"n": True}]}]}, "ac"),
        ({"big": {"$gt": 2**60}}, "a"),
    ],
)
def test_where_conditions(where, expected):
    metadata = [
        {"n": 1, "day": "2026-01-09", "big": 2**60 + 1},
        {"n": 2.5, "day": "2026-03-01", "big": 2**60},
        {"n": True, "user": {"id": 7}},
        {},
    ]
    hrm = folded(as_log([("remember", {"content": "x", "metadata": m}) for m in metadata]))
    assert "".join(np.array(list("abcd"))[matching(hrm, where)]) == expected


async def test_filters_apply_before_the_cut(memory):
    crowd = [{"content": f"The red bicycle, note {n}", "source": "bo"} for n in range(300)]
    await memory.remember_many([*crowd, {"content": "A lamp", "source": "cy", "memory_id": "lamp"}])
    seq = (await memory.stats()).seq
    assert ids(await memory.recall("red bicycle", k=1, source="cy", after_seq=seq)) == ["lamp"]


@pytest.mark.parametrize("selection", [{}, {"tags": []}, {"where": {}}, {"source": ""}])
async def test_forget_needs_a_real_selection(memory, selection):
    await memory.remember("Keep me", source="ada")
    with pytest.raises(reverie.InvalidInput):
        await memory.forget(**selection)
    assert (await memory.forget(source="ada", dry_run=True)).count == 1
    assert (await memory.stats()).count == 1


async def test_large_replies_are_paged_or_marked(memory):
    vector = {"embedding": np.ones(384), "embedding_model": DEFAULT_SPACE.model}
    big = [{"content": f"bulk {n} " + "x" * 250_000, "ts": "2026-01-01"} | vector for n in range(9)]
    written = await memory.remember_many(big)
    hits = await memory.recall("bulk")
    assert hits.truncated and len(hits) == 4
    seen, cursor = [], None
    while not seen or cursor:
        page = await memory.list(cursor=cursor)
        seen, cursor = seen + ids(page.memories), page.cursor
    assert seen == written.memory_ids[::-1]


async def test_a_given_vector_is_used_only_for_the_configured_model(memory):
    violin = load_model(ModelSettings()).embed(["She plays the violin"])[0]
    for name, model in [("ours", DEFAULT_SPACE.model), ("theirs", "other/model")]:
        given = {"embedding": violin, "embedding_model": model}
        await memory.remember("Tax return", memory_id=name, source=name, **given)
    similarity = {
        hit.memory_id: hit.similarity for hit in await memory.recall("She plays the violin")
    }
    assert similarity["ours"] > 0.99 > 0.3 > similarity["theirs"]
    codes = np.rint(violin / np.abs(violin).max() * 100).astype(np.int8).tobytes()
    await memory.remember("Rent", embedding=codes, embedding_model=DEFAULT_SPACE.model)
    assert len(await memory.recall("She plays the violin", min_similarity=0.99)) == 2
    for wrong in ([1.0], violin.tobytes()):
        with pytest.raises(reverie.InvalidInput, match="384"):
            await memory.remember("x", embedding=wrong, embedding_model=DEFAULT_SPACE.model)


@pytest.mark.parametrize(
    ("subject", "body", "cause"),
    [
        ("ada.recall", {"query": "x", "top_k": 3}, "unknown field `top_k`"),
        ("ada.recall", {"query": "x", "k": 201}, "<= 200"),
        ("ada.recall", {"query": "x" * 9000}, "8 KiB"),
        ("ada.recall", {"query": "x", "where": {"a": {"$like": 1}}}, "$like"),
        ("ada.stats", {"after_seq": 99}, "past the end"),
        ("ada.remember_many", {"memories": [{"content": "x"}, {"content": " "}]}, "memories[1]"),
        ("bo@example.com.stats", {}, "--user"),
    ],
)
async def test_errors_name_their_cause(memory, bus, subject, body, cause):
    reply = await bus.request(f"KANNAKA.api.{subject}", json.dumps(body).encode(), 5, "")
    error = json.loads(reply.data)["error"]
    assert error["code"] == "invalid_request" and cause in error["message"]
    assert reply.headers["Nats-Service-Error-Code"] == "400"
    assert (await memory.stats()).seq == 0


async def test_a_service_that_is_not_running_is_reported_at_once(memory):
    async with asyncio.timeout(4):
        with pytest.raises(reverie.Unavailable, match="the dream service is not running"):
            await memory.dream()


async def test_agents_are_apart_and_start_empty(memory):
    await memory.remember("Ada's secret")
    other = memory.agent(user="bo@example.com")
    assert len(await other.recall("secret")) == 0
    assert (await other.list()).memories == []
    assert (await memory.agents()).counts == {"ada": 1}


async def test_the_blocking_client_has_the_same_verbs(memory, url):
    def use():
        with reverie.connect_blocking(url, agent="ada") as blocking:
            written = blocking.remember("No event loop here")
            return blocking.get(written.memory_id).memory.content

    assert await asyncio.to_thread(use) == "No event loop here"


async def test_a_new_metadata_key_is_indexed_in_steps(memory, monkeypatch):
    monkeypatch.setattr(where, "_VALUES_A_STEP", 3)
    await memory.remember_many([{"content": "Tea", "metadata": {"n": n}} for n in range(10)])
    either = {"$or": [{"n": 1}, {"n": {"$gte": 8}}, {"m": 1}]}
    pages = await asyncio.gather(*(memory.list(where=either) for _ in range(3)))
    assert [[one.metadata["n"] for one in page.memories] for page in pages] == [[9, 8, 1]] * 3


async def test_a_memory_revised_between_pages_is_listed_once(memory):
    notes = [{"content": "Tea", "ts": f"2026-01-0{1 + n % 3}"} for n in range(30)]
    written = (await memory.remember_many(notes)).memory_ids
    seen, cursor = [], None
    while not seen or cursor:
        page = await memory.list(4, cursor)
        seen, cursor = seen + ids(page.memories), page.cursor
        for index in (len(seen) % 30, len(seen) * 7 % 30):
            await memory.revise(written[index], f"Coffee {len(seen)}")
    assert sorted(seen) == sorted(written)


async def test_nan_is_refused_and_not_read_as_absent(memory):
    with pytest.raises(reverie.InvalidInput, match="importance"):
        await memory.remember_many([{"content": "Tea", "importance": float("nan")}])


async def test_a_blocking_client_can_wait_for_its_spool(url, tmp_path):
    with reverie.connect_blocking(url, agent="ada", spool=tmp_path / "writes.db") as memory:
        assert (await asyncio.to_thread(memory.remember, "Tea")).queued
        async with services(url, "recall", ready=False):
            await asyncio.to_thread(memory.drained)
            assert memory.spool.waiting == 0
            assert (await asyncio.to_thread(memory.stats)).count == 1


async def test_context_gives_the_turns_around_but_not_another_tenants(memory):
    turns = [
        {"content": f"Turn {n}", "memory_id": str(n), "conversation": "c", "source": "ab"[n % 2]}
        | {"tags": ["other" if n == 5 else "ours"]}
        for n in range(9)
    ]
    await memory.remember_many([*turns, {"content": "A note", "memory_id": "note"}])
    await memory.forget("3")
    got = (await memory.get("4", context=2)).memory
    assert [[turn.memory_id for turn in side] for side in (got.before, got.after)] == [
        ["1", "2"],
        ["5", "6"],
    ]
    (hit,) = await memory.recall("Turn 4", 1, context=5, source="a", tags=["ours"])
    assert [turn.memory_id for turn in hit.before + hit.after] == list("012678")
    assert (await memory.get("note", context=5)).memory.before == []


async def test_diff_tells_of_expiry_and_pages_from_the_newest(memory):
    await memory.remember("Code", memory_id="code", ts="2026-01-01", expires_at="2026-03-03")
    await memory.remember_many(
        [{"content": "x", "memory_id": n, "ts": f"2026-03-0{n}"} for n in "412"]
    )
    seen, cursor = [], None
    for _ in range(4):
        page = await memory.diff(1, cursor, since="2026-02-01", order="newest")
        seen, cursor = seen + [one.memory_id for one in page.added + page.expired], page.cursor
    assert (seen, cursor, page.counts["added"]) == (["4", "code", "2", "1"], None, 3)
    for bounds in ({"since": "2026-02-01", "until": "2026-03-02"}, {"since": "2026-03-04"}):
        assert (await memory.diff(**bounds)).expired == []


async def test_rejected_events_from_the_newest_with_their_payloads(bus, memory):
    await bus.store([("KANNAKA.events.ada.memory.remember", b"bad %d" % n) for n in range(3)])
    first = await memory.rejected(limit=2, order="newest", payloads=True)
    last = await memory.all_rejected(order="newest", payloads=True, cursor=first.cursor)
    assert [one.payload for one in first.rejected + last.rejected] == ["bad 2", "bad 1", "bad 0"]


async def test_a_run_of_messages_answers_the_question_before_it(memory):
    said = [("bo", "Which instrument do you play?"), ("bo", "Just curious"), ("ada", "Oh gosh")]
    said += [("ada", "Mostly the bassoon"), ("bo", "Nice")]
    turns = [{"source": who, "content": text, "conversation": "c"} for who, text in said]
    await memory.stats(after_seq=(await memory.remember_many(turns)).seq)
    hits = await memory.recall("Which instrument does Ada play?", explain=True)
    assert {hit.content: hit.explain for hit in hits}["Mostly the bassoon"]["answer_keywords"] > 0
