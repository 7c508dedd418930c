"""Shards, replicas, the memory budget, and a cluster."""

import asyncio
import json
from contextlib import AsyncExitStack, ExitStack

import reverie
from chaos.system import Service
from chaos.workload import Worker
from clusters import start_cluster
from reverie_engine.log import streams, tail
from reverie_engine.log.bus import open_bus
from reverie_engine.serving.sharding import Shard
from reverie_engine.serving.status import service_status
from reverie_services.recall import agent_cache
from servers import eventually, services, wait_until_ready
from steps import take_snapshot

AGENTS = [f"a{number}" for number in range(8)]


async def figures(bus):
    return (await service_status(bus, "recall")).figures


async def test_shards_share_the_agents_and_replicas_announce_once(url, bus, monkeypatch):
    async with AsyncExitStack() as stack:
        for number in (1, 2, 1):
            monkeypatch.setenv("REVERIE_SHARD", f"{number}/2")
            await stack.enter_async_context(services(url, "recall", ready=False))
            await asyncio.sleep(0.5)
        await wait_until_ready(url, "recall")
        client = await stack.enter_async_context(reverie.connect(url))
        for agent in AGENTS * 3:
            written = await client.agent(agent).remember(f"A note of {agent}")
            assert (await client.agent(agent).recall("note", after_seq=written.seq)).pending == 0
            await bus.store([(f"KANNAKA.events.{agent}.memory.junk", b"{}")])
        first = await client.agents(limit=5)
        assert first.agents + (await client.agents(cursor=first.cursor)).agents == AGENTS
        assert len((await client.all_rejected()).rejected) == 24
        held = {own["shard"]: own["agents"] for own in [await figures(bus) for _ in range(30)]}
    assert held["1-of-2"] == sum(map(Shard(1, 2).holds, AGENTS)) == 8 - held["2-of-2"]
    assert 0 < held["1-of-2"] < 8 and (await streams.head(bus, streams.T3)).seq == 24


async def test_a_late_announcement_of_erased_text_is_deleted(bus, memory):
    await memory.stats(after_seq=(await memory.remember("A secret", memory_id="s")).seq)
    announced = await streams.get_message(bus, streams.T3, seq=1)
    await memory.erase("s")
    (late,) = await bus.store([(announced.subject, announced.data)])

    async def gone():
        return await streams.get_message(bus, streams.T3, seq=late) is None

    await eventually(gone, timeout=10)


async def test_idle_agents_leave_memory_and_come_back(url, bus, monkeypatch):
    monkeypatch.setenv("REVERIE_MEMORY_BUDGET", "100kB")
    monkeypatch.setattr(agent_cache, "IDLE_SECONDS", 0)

    async def within_budget():
        return (await figures(bus))["in_memory"] <= 2

    async def announced():
        messages = []
        await tail.read(bus, streams.T3, messages.extend)
        return json.loads(messages[-1].data)["content"] == "While away"

    async with reverie.connect(url) as client:
        async with services(url, "recall"):
            for agent in AGENTS:
                await client.agent(agent).remember(f"A note of {agent}")
            await eventually(within_budget)
            await take_snapshot(bus, *AGENTS)
            await bus.store([("KANNAKA.events.a0.memory.remember", b'{"content": "While away"}')])
            await eventually(announced)
            assert (await client.agent("a1").recall("note"))[0].content == "A note of a1"
            assert (await figures(bus))["from_snapshots"] == 2
        async with services(url, "recall"):
            assert await within_budget()
            assert (await client.agents()).counts == dict.fromkeys(AGENTS, 1) | {"a0": 2}
            await asyncio.gather(*(client.agent(agent).remember("More") for agent in AGENTS * 3))
            assert sum([(await client.agent(agent).stats()).count for agent in AGENTS]) == 33
            assert (await figures(bus))["embedded"] == 8


async def test_a_cluster_rides_out_the_loss_of_a_leader_and_a_replica(tmp_path):
    with ExitStack() as stack:
        servers, url = start_cluster(tmp_path, stack)
        replicas = [
            stack.enter_context(
                Service(name, url, tmp_path / "log", REPLICAS=3, SHARD=f"{shard}/2")
            )
            for name, shard in [*[("recall", 1), ("recall", 2)] * 2, ("replay", 1), ("replay", 1)]
        ]
        async with reverie.connect(url, timeout=20) as client:
            workers = [Worker(client.agent(agent), n) for n, agent in enumerate(AGENTS[2:6])]
            assert len({Shard(1, 2).holds(agent) for agent in AGENTS[2:6]}) == 2
            work = asyncio.gather(*(worker.run() for worker in workers))

            async def more_writes():
                targets = [worker.writes + 12 for worker in workers]

                async def reached():
                    return work.done() or all(
                        w.writes >= n for w, n in zip(workers, targets, strict=True)
                    )

                await eventually(reached, timeout=90)

            await more_writes()
            async with open_bus(url) as bus:
                info = await bus.jetstream(f"STREAM.INFO.{streams.MEMORY}")
            assert len(info["cluster"]["replicas"]) == 2
            servers[info["cluster"]["leader"]].kill()
            await more_writes()
            for replica in replicas[:2]:
                replica.kill()
            await more_writes()
            for worker in workers:
                worker.stopping = True
            await work
            for worker in workers:

                async def calm(worker=worker):
                    stats = await worker.settled("stats")
                    return not stats.pending and not stats.erasing

                await worker.audit()
                await eventually(calm, timeout=90)
    assert [worker.violations for worker in workers] == [[]] * 4
