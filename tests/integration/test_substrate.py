import json
import math
import random

import numpy as np
import pytest

import reverie
from reverie.protocol.times import DAY, to_datetime
from reverie_engine.storage import substrate_history
from reverie_engine.storage.snapshots import Manifest, Stored
from reverie_engine.substrate.collective import class_of
from servers import cli, services

ABSORB = "KANNAKA.events.substrate.absorb"


def random_absorbs(count):
    rng = random.Random(0)
    return [
        {
            "event_id": f"e{number}",
            "agent_id": rng.choice(["ada", "bo", "cy"]),
            "class_index": rng.randrange(40),
            "amplitude": rng.random(),
            "phase": rng.uniform(0, 3),
            "frequency": 0.8,
            "ts": 1_700_000_000 + rng.randrange(1000),
        }
        for number in range(count)
    ]


async def absorb(bus, absorbs):
    await bus.store([(ABSORB, json.dumps(one).encode()) for one in absorbs])


def expected(absorbs):
    energies = np.ones(96)
    for one in absorbs:
        energies[one["class_index"]] += one["amplitude"]
    shares = energies / energies.sum()
    wave = sum(one["amplitude"] * np.exp(1j * one["phase"]) for one in absorbs)
    return {
        "wavefronts": 96 + len(absorbs),
        "active_clusters": len({one["class_index"] for one in absorbs}),
        "contributors": len({one["agent_id"] for one in absorbs}),
        "order": pytest.approx(abs(wave) / sum(one["amplitude"] for one in absorbs)),
        "phi": pytest.approx(-(shares * np.log(shares)).sum() / math.log(96 + len(absorbs))),
    }


async def printed(url, *arguments):
    return json.loads((await cli(url, "substrate", *arguments, "--json")).stdout)


def test_the_class_is_fnv_1a():
    assert (class_of(""), class_of("foobar")) == (0x811C9DC5 % 96, 0xBF9CF968 % 96)


async def test_the_state_follows_its_formulas_at_any_time(url, bus):
    fresh = await printed(url, "init")
    assert (fresh["wavefronts"], fresh["phi"], fresh["order"]) == (96, pytest.approx(1), 0)
    absorbs = random_absorbs(300)
    await absorb(bus, absorbs[:200])
    await cli(url, "events", "snapshot", "--agent", "kannaka-substrate")
    bad = [absorbs[0] | {"event_id": "x", "class_index": 96}, {"amplitude": "loud"}]
    await absorb(bus, [*absorbs[150:], *bad, absorbs[-1]])
    now = await printed(url, "restore")
    assert now == now | expected(absorbs) | {"rejected": 2}
    then = await printed(url, "status", "--at", 1_700_000_500)
    assert then == then | expected([one for one in absorbs if one["ts"] <= 1_700_000_500])
    assert "substrate.flush" in (await cli(url, "events", "grep", "flush")).stdout


async def test_the_service_publishes_phi(url, bus):
    reports = await bus.nats.subscribe("KANNAKA.substrate.phi")
    absorbs = random_absorbs(20)
    async with services(url, "substrate"), reverie.connect(url) as client:
        await absorb(bus, absorbs)
        assert (await client.substrate()).absorbs == 20
        while (report := json.loads((await reports.next_msg(5)).data))["absorbs"] < 20:
            pass
    assert report == report | expected(absorbs)


async def test_explain_finds_the_absorb_that_moved_the_entropy(url, bus):
    loud = {"agent_id": "dee", "class_index": 90, "amplitude": 50, "ts": 1_700_002_000}
    await absorb(bus, [*random_absorbs(50), loud])
    found = await printed(url, "explain")
    assert (found["absorbs"][0]["class_index"], found["agents"][0]["agent_id"]) == (90, "dee")
    total = sum(agent["entropy_change"] for agent in found["agents"])
    assert total == pytest.approx((await printed(url, "status"))["entropy"] - math.log(96))
    assert len((await printed(url, "explain", "--since", 1_700_001_500))["absorbs"]) == 1


async def test_each_fact_is_absorbed_once(url, memory):
    await cli(url, "remember", "foobar", "--agent", "ada", "--substrate")
    await memory.remember_many([{"content": "Another"}, {"content": "A dream", "dreamed": True}])
    for absorbed in (1, 0):
        assert (await printed(url, "backfill", "--agent", "ada"))["absorbed"] == absorbed
    state = await printed(url, "status")
    assert (state["absorbs"], state["energies"][class_of("foobar")]) == (2, 1.5)


def test_snapshots_thin_out_hourly_daily_and_weekly():
    now, fields = 1000 * DAY, {"manifest": {}, "fold_version": 1, "log_seq": 0, "log_stored_ns": 0}
    every_half_hour = [
        Stored(Manifest(agent_id="s", ts=to_datetime(now - age), **fields), age, 0)
        for age in range(1, 100 * DAY, DAY // 48)
    ]
    ages = (
        np.array([stored.seq for stored in substrate_history.thinned(every_half_hour, now)]) / DAY
    )
    assert np.histogram(ages, [0, 1, 30, 100])[0].tolist() == [25, 29, 11]
