"""Snapshots and replay: every way of reaching a state gives the same one."""

import io
import json
import random

import msgspec
import numpy as np
import pytest

import reverie
from histories import STEP, as_log, folded, random_events
from reverie.protocol.vectors import DEFAULT_SPACE
from reverie_engine.hrm.fold import FOLD_VERSION
from reverie_engine.log import streams
from reverie_engine.serving.status import service_status
from reverie_engine.storage import hrm_file, snapshots, snapshotting
from reverie_engine.storage.projection import Projection
from servers import cli, eventually, services
from steps import START, publish, take_snapshot

CLOCK = {"at": START + 500 * STEP}


async def answers(memory, seq, **view):
    hits = await memory.recall("tea in the garden", after_seq=seq, **view)
    stats = await memory.stats(**view)
    return stats.digest, stats.count, [(hit.memory_id, hit.score) for hit in hits]


async def file_answers(url, path, *view):
    stats = json.loads((await cli(url, "stats", "--file", path, "--json", *view)).stdout)
    done = await cli(url, "recall", "tea in the garden", "--file", path, "--json", *view)
    hits = json.loads(done.stdout)["results"]
    return stats["digest"], stats["count"], [(hit["memory_id"], hit["score"]) for hit in hits]


@pytest.mark.parametrize("seed", range(8))
async def test_live_equals_snapshot_plus_tail_equals_from_zero(url, bus, seed):
    events, rng = random_events(seed, size=80, erase=seed % 2, start=START), random.Random(seed)
    cut = rng.randrange(10, 70)
    views = [CLOCK, *({"as_of": START + rng.randint(0, 160) * STEP} for _ in range(3))]
    async with reverie.connect(url, agent="ada") as memory:

        async def every_answer():
            return [await answers(memory, last, **view) for view in views]

        async with services(url, "recall"):
            await memory.stats(after_seq=(await publish(bus, events[:cut]))[-1])
            await take_snapshot(bus)
            last = (await publish(bus, events[cut:]))[-1]
            live = await every_answer()
        for stream in (None, streams.T3, streams.SNAPSHOTS, streams.T3):
            if stream:
                await bus.jetstream(f"STREAM.DELETE.{stream}")
            async with services(url, "recall"):
                assert await every_answer() == live
                figures = (await service_status(bus, "recall")).figures
            if stream is None:
                assert (figures["from_snapshots"], figures["embedded"]) == (1, 0)
    assert live[0][2]


async def test_a_replayed_file_answers_as_the_past_does(url, bus, memory, tmp_path):
    last = (await publish(bus, random_events(3, size=80, start=START)))[-1]
    moment, path = START + 60 * STEP, tmp_path / "past.hrm"
    expected = await answers(memory, last, as_of=moment)
    await cli(url, "events", "snapshot", "--agent", "ada")
    no_model = {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    for start in ("--from-zero", "--from-snapshot"):
        replay = ("events", "replay", "--agent", "ada", "--to", moment, start, "--out", path)
        printed = json.loads((await cli(url, *replay, "--json", env=no_model)).stdout)
        assert (printed["digest"], printed["pending"]) == (expected[0], 0)
        assert (printed["snapshot_seq"] is None) == (start == "--from-zero")
    assert await file_answers("nats://127.0.0.1:1", path) == expected
    await cli(url, "import", path, "--agent", "copy")
    assert (await memory.agent("copy").stats()).digest == expected[0]


async def test_a_bad_snapshot_falls_back_and_says_so(url, bus, tmp_path):
    replay = ("events", "replay", "--agent", "ada", "--out", tmp_path / "a.hrm", "--json")
    async with services(url, "recall"), reverie.connect(url, agent="ada") as memory:
        manifests = []
        for text in ("One", "Two", "Three"):
            await memory.stats(after_seq=(await memory.remember(text)).seq)
            manifests.append(await take_snapshot(bus))
        digest = (await memory.stats()).digest
    kept = (await snapshots.listed(bus))["ada"]
    assert [stored.manifest for stored in kept] == manifests[:0:-1]
    for manifest, fallback in ((manifests[2], manifests[1].log_seq), (manifests[1], None)):
        await streams.delete_messages(bus, streams.SNAPSHOTS, manifest.chunks)
        done = await cli(url, *replay)
        printed = json.loads(done.stdout)
        assert (printed["digest"], printed["snapshot_seq"]) == (digest, fallback)
        assert "a chunk is missing" in done.stderr


@pytest.mark.parametrize(
    "change", [{"fold_version": FOLD_VERSION - 1}, {"log_stored_ns": 1}, {"sha256": "0"}]
)
async def test_a_snapshot_that_cannot_be_trusted_is_not_used(bus, change):
    await publish(bus, [("remember", {"content": "One"})])
    altered = msgspec.structs.replace(await take_snapshot(bus), **change)
    (stored,) = (await snapshots.listed(bus))["ada"]
    await streams.delete_messages(bus, streams.SNAPSHOTS, [stored.seq])
    await bus.store([("KANNAKA.snapshots.ada.full", msgspec.json.encode(altered))])
    projection = Projection(bus, DEFAULT_SPACE)
    await projection.load()
    assert projection.started_from == {} and len(projection.hrm("ada").rows) == 1


async def test_many_agents_resume_each_from_its_own_position(bus):
    agents = [f"a{n}" for n in range(8)]
    for turn in range(3):
        for agent in agents:
            await publish(bus, [("remember", {"content": f"Turn {turn}"})], agent)
        await take_snapshot(bus, *agents[turn : turn + 3])
    projection = Projection(bus, DEFAULT_SPACE)
    await projection.load()
    assert sorted(projection.started_from) == agents[:5]
    assert all((len(hrm.rows), len(hrm.skipped)) == (3, 0) for hrm in projection.hrms.values())


async def test_an_erase_during_a_round_spoils_no_agents_snapshot(bus):
    for agent in ("ada", "bo"):
        await publish(bus, [("remember", {"content": "Secret", "memory_id": "s"})], agent)
    projection = Projection(bus, DEFAULT_SPACE)
    await projection.load()
    await publish(bus, [("remember", {"content": "Meanwhile"})], "bo")
    await publish(bus, [("erase", {"memory_id": "s"})])
    for agent in ("ada", "bo"):
        await snapshotting.snapshot_agent(projection, agent, keep=2)
    assert len((await snapshots.listed(bus))["ada"]) == 1
    projection = Projection(bus, DEFAULT_SPACE)
    await projection.load()
    assert b"Secret" not in projection.hrm("ada").rows.texts.data.values.tobytes()
    assert len(projection.hrm("bo").rows) == 2


async def test_the_schedule_takes_only_what_changed(url, bus, memory, monkeypatch):
    monkeypatch.setenv("REVERIE_SNAPSHOT_INTERVAL", "0.1")
    await memory.stats(after_seq=(await memory.remember("Once")).seq)

    async def counts():
        return {agent: len(own) for agent, own in (await snapshots.listed(bus)).items()}

    async with services(url, "replay"):
        await eventually(counts)
        for text in ("A", "B", "C"):
            seq = (await memory.agent("bo").remember(text)).seq

            async def covered(seq=seq):
                newest = (await snapshots.listed(bus)).get("bo", [])
                return newest and newest[0].manifest.log_seq >= seq and len(newest) <= 2

            await eventually(covered)
        assert (await counts())["ada"] == 1


async def test_a_snapshot_over_100_mb_round_trips(bus):
    rng, size = np.random.default_rng(0), 60_000
    hrm = folded(as_log([("remember", {"content": "One"})]))
    hrm.passages.codes.extend(rng.integers(-127, 127, size * 32 * 64, np.int8))
    hrm.passages.scale.extend(np.ones(size * 32))
    manifest = snapshots.Manifest(
        agent_id="ada", manifest={}, fold_version=FOLD_VERSION, log_seq=0, log_stored_ns=0
    )
    check = hrm_file.HrmDecoder()
    await snapshots.save(bus, manifest, hrm_file.encode(hrm, 0, 0), check)
    assert manifest.size > 100e6 and bus.max_payload == 1 << 20
    assert check.hrm.passages.codes.values == hrm.passages.codes.values


def test_any_damage_to_a_file_is_refused():
    data = b"".join(hrm_file.encode(folded(as_log(random_events(0))), 0, 0))
    assert len(hrm_file.read(io.BytesIO(data), "f").hrm.rows) > 10
    rng = random.Random(0)
    for _ in range(400):
        damaged, place = bytearray(data), rng.randrange(len(data))
        damaged[place] ^= rng.randrange(1, 256)
        for variant in (damaged, data[:place], data + b"x"):
            with pytest.raises(reverie.Damaged):
                hrm_file.read(io.BytesIO(variant), "f")


@pytest.mark.parametrize("column", ["rows.origin", "passages.slot", "postings.row"])
def test_a_file_with_a_right_hash_and_wrong_indexes_is_refused(column):
    hrm = folded(as_log(random_events(0)))
    hrm.settle()
    dict(hrm.columns())[column].values[0] = 10**6
    with pytest.raises(reverie.Damaged, match="do not fit"):
        hrm_file.read(io.BytesIO(b"".join(hrm_file.encode(hrm, 0, 0))), "f")


async def test_diff_and_grep(url, memory):
    for name in ("kept", "changed", "dropped"):
        await memory.remember(f"Café {name}", memory_id=name, ts="2026-01-01")
    await memory.revise("changed", "New text", ts="2026-02-01")
    await memory.forget("dropped", ts="2026-02-10")
    await memory.remember("Late", memory_id="late", ts="2026-02-28T23:00")
    changes = await memory.diff(since="2026-02-01", until="2026-02-28")
    assert [m.memory_id for m in (*changes.added, *changes.forgotten)] == ["late", "dropped"]
    assert [(m.before.content, m.content) for m in changes.revised] == [
        ("Café changed", "New text")
    ]
    assert len((await memory.diff(until="2026-01-31")).added) == 3
    assert (await cli(url, "events", "grep", "Café", "--since", "1h")).stdout.count("\n") == 3
    assert (await cli(url, "events", "grep", r"memory\.forget")).stdout.count("\n") == 1
    assert (await cli(url, "events", "grep", "Café", "--since", "2999-01-01")).stdout == ""
