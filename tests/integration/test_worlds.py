import asyncio
import json
import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import Mock

import pytest

import reverie
from reverie.protocol import times
from reverie_engine.log import streams
from reverie_engine.serving.status import service_status
from reverie_services.worlds import pool as pool_module
from reverie_services.worlds import service as worlds_service
from reverie_services.worlds import store
from reverie_services.worlds.claims import Relation, claims_in, relation
from servers import cli, eventually, services
from statements import OPPOSITES, TUNED, UNSEEN, families

TEA = [
    "Ada drinks tea every morning.",
    "Ada has tea every morning.",
    "Every morning Ada drinks tea.",
]


@pytest.fixture
async def worlds(url, memory):
    async with services(url, "worlds"):
        yield memory


async def observe(memory, texts, prefix="m"):
    """Each in its own conversation."""
    rows = [
        {"memory_id": f"{prefix}{n}", "content": text, "conversation": f"{prefix}{n}"}
        for n, text in enumerate(texts)
    ]
    await memory.stats(after_seq=(await memory.remember_many(rows)).seq)


async def rules(memory, **fields):
    await memory.stats(after_seq=(await memory.stats()).seq)
    return (await memory.rules(**fields)).rules


def database():
    return Path(os.environ["REVERIE_DATA_DIR"]) / "worlds.sqlite"


@pytest.mark.parametrize("name", ["tuned", "unseen"])
async def test_candidates_are_precise(worlds, name):
    groups = families(TUNED if name == "tuned" else UNSEEN)
    labelled = [
        (n, mark, text) for n, own in enumerate(groups) for mark in own for text in own[mark]
    ]
    await observe(worlds, [text for *_, text in labelled])
    found = [[labelled[int(id[1:])] for id in rule.evidence] for rule in await rules(worlds)]
    right = [
        own
        for own in found
        if len({n for n, _, _ in own}) == 1 and all(m != "x" for _, m, _ in own)
    ]
    precision, recall = len(right) / len(found), len(right) / sum(bool(g["="]) for g in groups)
    free = sum(mark == "~" for own in right for _, mark, _ in own)
    missed = [g["="] for n, g in enumerate(groups) if g["="] and n not in {r[0][0] for r in right}]
    print(f"{name}: {len(labelled)} statements, {precision=:.2f} {recall=:.2f}, {free} free")
    assert precision >= 0.9 and recall >= 0.8, (missed, [own for own in found if own not in right])


@pytest.mark.parametrize(("one", "other"), OPPOSITES)
def test_opposites_contradict(one, other):
    assert relation(claims_in(one, None)[0], claims_in(other, None)[0]) is Relation.CONTRADICTS


def test_i_is_whoever_speaks():
    ada, bo, told = (
        claims_in(text, source)[0]
        for text, source in [
            ("I love jazz", "Ada"),
            ("I love jazz", "Bo"),
            ("Ada loves jazz", "Bo"),
        ]
    )
    assert (relation(ada, bo), relation(ada, told)) == (Relation.UNRELATED, Relation.SUPPORTS)


async def test_only_independent_observations_count(worlds):
    await worlds.remember_many([{"content": text, "conversation": "same"} for text in TEA])
    await worlds.remember_many([{"content": text, "ts": "2026-01-01"} for text in TEA])
    assert await rules(worlds) == []
    await worlds.remember(TEA[0], ts="2026-01-02")
    (rule,) = await rules(worlds)
    assert (rule.status, rule.support, len(rule.evidence)) == ("candidate", 3, 7)
    assert rule.statement in TEA


async def test_a_contradiction_holds_promotion_back(worlds, bus):
    await observe(worlds, ["Ada never drinks tea in the morning."], "no")
    await observe(worlds, TEA)
    (rule,) = await rules(worlds)
    assert (rule.status, rule.against) == ("contested", ["no0"])
    assert (await streams.head(bus, streams.WORLDS)).seq == 0
    await worlds.forget("no0")
    assert [rule.status for rule in await rules(worlds)] == ["candidate"]
    assert (await streams.head(bus, streams.WORLDS)).seq == 1


async def expire(memory):
    await memory.revise("m1", expires_at="0.5s")
    await asyncio.sleep(0.5)


@pytest.mark.parametrize(
    "change",
    [
        lambda memory: memory.forget("m1"),
        lambda memory: memory.revise("m1", "Ada owns a bicycle."),
        expire,
    ],
)
async def test_an_ended_memory_withdraws_its_evidence(worlds, change):
    await observe(worlds, TEA)
    assert len(await rules(worlds)) == 1
    await change(worlds)
    assert await rules(worlds) == []
    assert not (await worlds.observations(status="evidence")).observations


async def test_every_event_has_one_outcome(worlds, bus):
    await observe(worlds, [*TEA, "Thanks so much!", "The van is in bay 4?"])
    await worlds.remember("A dream of tea", dreamed=True)
    await worlds.stats(after_seq=(await worlds.forget("m4")).seq)
    pointer = {
        "memory_id": "p",
        "embedding_id": "e",
        "workspace_id": "ada",
        "recorded_at": "2026-01-01",
    }
    foreign = [json.dumps(pointer).encode()] * 2 + [b"{poison"]
    await bus.store([("platform.t3_memory.written.ada", data) for data in foreign])
    (kept,) = (await worlds.observations(status="pooled")).observations
    (poison,) = (await worlds.observations(status="set_aside")).observations
    assert (kept.memory_id, kept.content, "JSON" in poison.reason) == ("p", None, True)
    counts = {
        "evidence": 3,
        "pooled": 1,
        "discarded": 2,
        "withdrawn": 1,
        "ending": 1,
        "set_aside": 1,
    }
    assert (await service_status(bus, "worlds")).figures == {"events": 9} | counts


async def test_other_producers_need_no_vectors(url, bus):
    texts = [*TEA[:2], "Ada drinks tea every morning on the balcony."]
    rows = [{"memory_id": str(n), "content": t, "conversation": n} for n, t in enumerate(texts)]
    await bus.store([("platform.t3_memory.written.w", json.dumps(row).encode()) for row in rows])
    async with services(url, "worlds"), reverie.connect(url, agent="w") as client:
        assert len((await client.rules()).rules[0].evidence) == 3


async def test_decisions_survive_a_rebuild_and_reach_the_pack(url, bus, memory):
    async with services(url, "express"):
        async with services(url, "worlds"):
            await observe(memory, [*TEA, *["Bo swims on Fridays."] * 3])
            tea, swimming = await rules(memory)
            before = times.now() / times.SECOND
            await cli(url, "decide", tea.rule_id, "approved", "--agent", "ada")
            await memory.decide(swimming.rule_id, "dismissed")
            expected = await rules(memory)
            pack = await memory.express("what should I bring in the morning?")
            assert pack.rules == expected[:1] and pack.text.startswith("Approved rules:")
            assert (await memory.express("morning", "replay", as_of=before)).rules == []
            with pytest.raises(reverie.NotFound):
                await memory.agent("bo").decide(tea.rule_id, "dismissed")
        assert (await memory.express("morning")).memories
        database().write_bytes(b"not a database")
        async with services(url, "worlds"):
            assert await rules(memory) == expected
            await observe(memory, ["Bo swims every Friday."], "again")
            assert await rules(memory, status="candidate") == []
    assert (await streams.head(bus, streams.WORLDS)).seq == 4


async def test_a_replaced_stream_rebuilds_the_file(worlds, bus):
    await observe(worlds, TEA)
    before = await rules(worlds)
    # Recall cannot publish this one again, so it stays only if the old file does.
    foreign = {"workspace_id": "ada", "memory_id": "f", "content": "The van is in bay 4."}
    await bus.store([("platform.t3_memory.written.ada", json.dumps(foreign).encode())])

    async def observed():
        with suppress(reverie.Busy, reverie.Unavailable):
            return {one.memory_id for one in (await worlds.observations()).observations}

    async def rebuilt():
        return await observed() == {"m0", "m1", "m2"}

    assert await observed() == {"m0", "m1", "m2", "f"}
    await bus.jetstream(f"STREAM.DELETE.{streams.T3}")
    await eventually(rebuilt)
    assert await rules(worlds) == before


async def test_stale_observations_expire_unless_cited(worlds, monkeypatch):
    await observe(worlds, [*TEA, "The van is in bay 4."])
    monkeypatch.setattr(pool_module, "RETENTION", 0)
    assert [one.status for one in (await worlds.observations()).observations] == ["evidence"] * 3


async def test_an_erased_memory_leaves_no_text_in_the_file(url, worlds):
    await observe(
        worlds, [*TEA, *(f"Quentin keeps xylophone {n} in the attic." for n in range(40))]
    )
    await worlds.rules()

    def stored():
        return b"".join(path.read_bytes() for path in database().parent.iterdir()).lower()

    assert b"xylophon" in stored()
    async with services(url, "replay"):
        for number in range(3, 42):
            await worlds.erase(f"m{number}")
        await cli(url, "erase", "m42", "--agent", "ada")
    assert b"xylophon" not in stored() and b"quentin" not in stored()


async def test_one_instance_is_active_and_another_takes_over(
    url, bus, memory, monkeypatch, tmp_path
):
    await observe(memory, TEA)
    first = services(url, "worlds")
    await first.__aenter__()
    before, shared = await rules(memory), database()
    async with services(url, "worlds"):
        await asyncio.sleep(1.2)
        assert shared.exists()
    monkeypatch.setenv("REVERIE_DATA_DIR", str(shutil.copytree(shared.parent, tmp_path / "second")))
    async with services(url, "worlds"):
        await asyncio.sleep(1.2)
        assert not database().exists()
        await first.__aexit__(None, None, None)
        assert await rules(memory) == before
    assert (await streams.head(bus, streams.WORLDS)).seq == 1


async def approve(memory):
    await observe(memory, TEA)
    (rule,) = await rules(memory)
    await memory.decide(rule.rule_id, "approved")
    return rule


async def test_approved_rules_do_not_wait_for_another_agents_backlog(url, worlds, bus):
    rule = await approve(worlds)
    flood = [
        json.dumps({"memory_id": f"b{n}", "content": f"Bo always keeps crate {n} in bay {n % 97}."})
        for n in range(12_000)
    ]
    async with services(url, "express"):
        await bus.store([("platform.t3_memory.written.bo", text.encode()) for text in flood])
        pack = await worlds.express("tea")
        behind = (await service_status(bus, "worlds")).figures["events"] < len(flood)
    assert [one.rule_id for one in pack.rules] == [rule.rule_id] and not pack.degraded and behind


async def test_a_pack_says_when_its_rules_are_missing(url, memory):
    async with services(url, "express"):
        async with services(url, "worlds"):
            await approve(memory)
        pack = await memory.express("tea")
        assert not pack.rules and "approved rules are missing" in pack.degraded[0]
        assert "incomplete" in (await cli(url, "express", "tea", "--agent", "ada")).stderr
        assert not (await memory.agent("bo").express("tea")).degraded


@pytest.mark.parametrize("page", [2, 4, 9])
async def test_a_zeroed_page_rebuilds_the_file(url, memory, page):
    async with services(url, "worlds"):
        rule = await approve(memory)
    with database().open("r+b") as file:
        file.seek(4096 * page)
        file.write(bytes(4096))
    async with services(url, "worlds"):
        assert [one.rule_id for one in await rules(memory, status="approved")] == [rule.rule_id]
        await observe(memory, TEA, "n")
        assert (await rules(memory))[0].support == 6


async def test_damage_that_is_met_while_running_rebuilds_the_file(worlds, monkeypatch):
    rule, real, opened = await approve(worlds), store.open_database, []
    monkeypatch.setattr(store, "open_database", lambda *a, **k: opened.append(k) or real(*a, **k))
    with closing(sqlite3.connect(database())) as other:
        other.execute("PRAGMA writable_schema = ON")
        other.execute("UPDATE sqlite_schema SET rootpage = 1000000 WHERE name = 'claim_groups'")
        other.execute("PRAGMA schema_version = 999")
        other.commit()
    assert [one.rule_id for one in await rules(worlds, status="approved")] == [rule.rule_id]
    assert opened == [{"afresh": True}]


async def test_a_promotion_that_cannot_be_stored_stops_only_itself(worlds, bus):
    poison = b'{"rule_id":"r","evidence":[["m","1",9223372036854775808]]}'
    await bus.store([("platform.worlds.promoted.other", poison)])
    await approve(worlds)
    assert (await service_status(bus, "worlds")).figures["rejected"] == 1


async def test_an_observation_that_raises_is_set_aside(worlds, monkeypatch):
    def fragile(text, source):
        return 1 / 0 if "van" in text else claims_in(text, source)

    monkeypatch.setattr(pool_module, "claims_in", fragile)
    await observe(worlds, [TEA[0], "The van is in bay 4.", *TEA[1:]])
    assert len(await rules(worlds)) == 1
    (aside,) = (await worlds.observations(status="set_aside")).observations
    assert "ZeroDivisionError" in aside.reason


async def test_what_a_fast_clock_expired_comes_back(worlds, monkeypatch):
    await worlds.remember("The van is in bay 4.", expires_at="2999-01-01")
    await rules(worlds)
    with monkeypatch.context() as patch:
        patch.setattr(worlds_service, "times", Mock(now=lambda: times.now() + 400 * times.DAY))
        assert not (await worlds.observations()).observations
    assert len((await worlds.observations()).observations) == 1
