"""Nothing hangs or dies quietly, and the status says what is wrong."""

import asyncio
import json
import os
import signal
from contextlib import ExitStack

import httpx
import pytest

import reverie
from chaos.system import Service
from clusters import start_cluster
from reverie_engine.hrm.rows import Rows
from reverie_engine.log import lease, streams
from reverie_engine.log.bus import open_bus
from reverie_engine.serving.status import service_status
from reverie_services.wander import service as wander_service
from servers import LocalNats, cli, services, wait_until_ready
from steps import erasures_finished, problem_of, publish, recovered


async def assert_red(url, cause):
    """On the command line, /healthz and /metrics."""
    async with httpx.AsyncClient(timeout=30) as http:
        base = f"http://127.0.0.1:{os.environ['REVERIE_HTTP_PORT']}"
        status, health, metrics = await asyncio.gather(
            cli(url, "status", "--service", "recall", check=False),
            http.get(f"{base}/healthz"),
            http.get(f"{base}/metrics"),
        )
    assert status.returncode == 1 and cause in status.stdout
    assert health.status_code == 503 and 'reverie_up{service="recall"} 0.0' in metrics.text


async def test_a_missing_shard_is_red(url, bus, monkeypatch):
    monkeypatch.setenv("REVERIE_SHARD", "1/2")
    async with services(url, "gateway"), services(url, "recall", ready=False):
        await problem_of(bus, "recall", "shard")
        await assert_red(url, "shard 2-of-2: not running")
        monkeypatch.setenv("REVERIE_SHARD", "2/2")
        async with services(url, "recall", ready=False):
            await recovered(bus, "recall")


async def test_a_stream_whose_only_node_is_dead_is_red(tmp_path):
    with ExitStack() as stack:
        servers, url = start_cluster(tmp_path, stack)
        async with services(url, "recall", "gateway"), open_bus(url) as bus:
            info = await bus.jetstream(f"STREAM.INFO.{streams.MEMORY}")
            servers[info["cluster"]["leader"]].kill()
            await asyncio.sleep(1)
            await assert_red(url, f"{streams.MEMORY} is out of reach")


async def test_a_server_with_no_memory_store_embeds_and_erases(tmp_path):
    with LocalNats(tmp_path / "nats", jetstream="max_memory_store: 0") as server:
        async with (
            services(server.url, "recall", "replay", "worlds"),
            reverie.connect(server.url, agent="ada", timeout=15) as memory,
        ):
            written = await memory.remember("Tea")
            assert (await memory.stats(after_seq=written.seq)).pending == 0
            await memory.erase(written.memory_id)
            await erasures_finished(memory)


async def test_a_refused_lease_is_reported_until_it_is_granted(url, bus):
    subject = f"$KV.{lease.BUCKET}.>"
    await bus.jetstream("STREAM.CREATE.SQUATTER", {"name": "SQUATTER", "subjects": [subject]})
    async with services(url, "recall"), reverie.connect(url, agent="ada") as memory:
        written = await memory.remember("Tea")
        assert "overlap" in await problem_of(bus, "recall", "lease")
        await bus.jetstream("STREAM.DELETE.SQUATTER")
        await recovered(bus, "recall")
        assert (await memory.stats(after_seq=written.seq)).pending == 0


async def test_a_refused_consumer_fails_reads_with_the_reason(url, bus):
    name = streams.MEMORY
    config = (await bus.jetstream(f"STREAM.INFO.{name}"))["config"] | {"max_consumers": 1}
    await bus.jetstream(f"STREAM.DELETE.{name}")
    await bus.jetstream(f"STREAM.CREATE.{name}", config)
    other = {"stream_name": name, "config": {"durable_name": "other", "ack_policy": "explicit"}}
    await bus.jetstream(f"CONSUMER.CREATE.{name}.other", other)
    async with services(url, "recall"):
        await publish(bus, [("remember", {"content": "Tea"})])
        memory = reverie.Client(bus, "ada", 15, retries=False)
        with pytest.raises(reverie.Unavailable, match="maximum consumers"):
            await memory.stats()
        await problem_of(bus, "recall", "maximum consumers")
        assert not (await service_status(bus, "recall")).ready
        await bus.jetstream(f"CONSUMER.DELETE.{name}.other")
        await recovered(bus, "recall")
        assert (await memory.stats()).count == 1


async def test_a_servers_limit_on_pulls_is_followed(tmp_path):
    with LocalNats(tmp_path / "nats", jetstream="limits { max_request_batch: 10 }") as server:
        async with (
            services(server.url, "recall"),
            reverie.connect(server.url, agent="ada", timeout=15) as memory,
        ):
            await memory.remember_many([{"content": "Tea"}] * 50)
            assert (await memory.stats()).count == 50


async def test_services_and_clients_reconnect_after_a_wrong_password(tmp_path):
    def set_password(word):
        server.config.write_text(f'{base}authorization {{ user: u, password: "{word}" }}\n')

    server, log = LocalNats(tmp_path / "nats"), tmp_path / "log"
    base, url = server.config.read_text(), server.url.replace("//", "//u:sesame@")
    set_password("sesame")
    with server, Service("recall", url, log):
        await wait_until_ready(url, "recall")
        async with reverie.connect(url, agent="ada", timeout=10) as memory:
            for word, seconds in (("changed", 1.5), ("sesame", 0.5)):
                set_password(word)
                server.process.send_signal(signal.SIGHUP)
                await asyncio.sleep(seconds)
            await memory.stats(after_seq=(await memory.remember("Tea")).seq)
    logged = log.read_text()
    assert "uthorization" in logged and "recovered" in logged and "sesame" not in logged


JUNK = {
    "platform.t3_memory.written.x": {
        "producer": "reverie.recall",
        "memory_id": "x",
        "log_seq": 999999,
    },
    "KANNAKA.state.space": "junk",
    f"KANNAKA.state.seen.{streams.MEMORY}": "junk",
}


@pytest.mark.parametrize("subject", JUNK)
async def test_nothing_in_a_derived_stream_stops_a_start(url, bus, subject):
    await publish(bus, [("remember", {"content": "Tea"})])
    await bus.store([(subject, json.dumps(JUNK[subject]).encode())])
    assert "Tea" in (await cli(url, "export", "--agent", "ada")).stdout
    async with services(url, "recall"), reverie.connect(url, agent="ada") as memory:
        assert (await memory.stats()).count == 1


async def test_a_fault_in_one_agents_background_work_stops_only_that(url, bus, memory, monkeypatch):
    real, wandered = wander_service.wander, []

    async def fragile(client, request):
        if client.agent_id == "ada":
            raise ValueError("a memory's text")
        wandered.append(client.agent_id)
        return await real(client, request)

    monkeypatch.setattr(wander_service, "wander", fragile)
    monkeypatch.setenv("REVERIE_WANDER_IDLE", "0.1")
    for agent in ("ada", "bo"):
        await memory.agent(agent).remember("Tea")
    await asyncio.sleep(0.3)
    async with services(url, "wander"):
        problem = await problem_of(bus, "wander", "for ada")
    assert "ValueError" in problem and "memory's text" not in problem and wandered == ["bo"]


KEYS = [f"k{n}" for n in range(64)]


@pytest.mark.parametrize("verb", ["list", "diff", "constellation", "forget", "erase"])
async def test_new_metadata_keys_are_indexed_in_turns_and_once(memory, monkeypatch, verb):
    """Counts the rows that are decoded between two turns of the event loop."""
    notes = [{"content": "Tea", "metadata": dict.fromkeys(KEYS, n)} for n in range(1500)]
    await memory.stats(after_seq=(await memory.remember_many(notes)).seq)
    real, decoded = Rows.record, [0]

    def counted(self, row):
        decoded[-1] += 1
        return real(self, row)

    async def mark_turns():
        while True:
            decoded.append(0)
            await asyncio.sleep(0)

    await memory.constellation()
    monkeypatch.setattr(Rows, "record", counted)
    turns = asyncio.create_task(mark_turns())
    for _ in range(2):
        await getattr(memory, verb)(where=dict.fromkeys(KEYS, -1))
    turns.cancel()
    assert max(decoded) < 500 and len(notes) <= sum(decoded) < 1.2 * len(notes)
