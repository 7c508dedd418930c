"""How many copies the streams have, and what those copies keep."""

import asyncio
import io
import json

import pytest

import reverie
from clusters import answered, running_cluster
from paths import FIXTURES
from reverie_engine.log import streams, tail
from reverie_engine.storage.backup.restoring import restore
from reverie_services.replay.raft import compact_log
from servers import cli, eventually

LARGE = FIXTURES / "backups" / "nats-2.10.backup"
SUBJECT = "KANNAKA.events.ada.memory.remember"
THREE = {"REVERIE_REPLICAS": "3"}


async def copies(bus):
    infos = [await answered(bus, f"STREAM.INFO.{name}") for name in streams.SUBJECTS]
    return {info["config"]["num_replicas"] for info in infos}


def holders(servers, text):
    """The servers that have the text in a file."""

    def holds(path):
        try:
            return text in path.read_bytes()
        except FileNotFoundError:  # the server is removing it
            return False

    return [s for s in servers.values() if any(map(holds, s.store.rglob("*.blk")))]


async def test_a_backup_moves_to_a_cluster_and_back(tmp_path, url, bus):
    file = tmp_path / "cluster.backup"
    async with running_cluster(tmp_path) as (servers, cluster_url, cluster_bus):
        await cli(cluster_url, "restore", LARGE, env=THREE)
        assert await copies(cluster_bus) == {3}
        assert len(holders(servers, b"Event 399.")) == 3
        assert await cluster_bus.store([(SUBJECT, b"{}")]) == [401]
        await cli(cluster_url, "backup", file)
    await cli(url, "restore", file)
    assert await copies(bus) == {1}
    assert (await streams.head(bus, streams.MEMORY)).seq == 401


async def test_a_failed_restore_and_the_next_keep_a_clusters_replicas(tmp_path):
    def fail_partway(size):
        if size > 3000:
            raise OSError("the disk failed")

    async with running_cluster(tmp_path) as (servers, url, bus):
        await cli(url, "events", "init", env=THREE)
        with pytest.raises(OSError, match="the disk failed"):
            await restore(bus, io.BytesIO(LARGE.read_bytes()), fail_partway)
        assert json.loads((await cli(url, "restore", LARGE, "--json")).stdout)["replicas"] == 3
        assert await copies(bus) == {3}
        assert len(holders(servers, b"Event 399.")) == 3


async def test_replicas_are_raised_and_never_lowered(tmp_path, monkeypatch):
    async with running_cluster(tmp_path) as (servers, _, bus):
        await streams.prepare(bus)
        await bus.store([(SUBJECT, b"Written to one copy")])
        monkeypatch.setenv("REVERIE_REPLICAS", "3")
        await asyncio.gather(*(streams.prepare(bus) for _ in range(3)))
        assert await copies(bus) == {3}

        async def copied():
            return len(holders(servers, b"Written to one copy")) == 3

        await eventually(copied)
        monkeypatch.delenv("REVERIE_REPLICAS")
        await bus.jetstream(f"STREAM.DELETE.{streams.T3}")
        await streams.prepare(bus)
        assert await copies(bus) == {3}


async def test_replicas_on_a_single_server_are_refused(bus, monkeypatch):
    monkeypatch.setenv("REVERIE_REPLICAS", "3")
    with pytest.raises(reverie.Unavailable, match="REVERIE_REPLICAS is 3, but this server is not"):
        await streams.prepare(bus)


async def test_deleted_text_leaves_the_raft_logs_while_writers_go_on(tmp_path, monkeypatch):
    monkeypatch.setenv("REVERIE_REPLICAS", "3")
    written, read = [], []

    async def write():
        while True:
            written.extend(await bus.store([(SUBJECT, b"An ordinary event")]))

    async def gone():
        return not holders(servers, b"A secret")

    async with running_cluster(tmp_path) as (servers, _, bus):
        await streams.prepare(bus)
        await streams.delete_messages(
            bus, streams.MEMORY, await bus.store([(SUBJECT, b"A secret")])
        )
        assert not await gone()
        async with tail.Tail(bus, streams.MEMORY, read.extend) as following:
            writer = asyncio.create_task(write())
            await compact_log(bus, streams.MEMORY)
            await eventually(gone, timeout=5)
            assert writer.cancel()
            await following.reach(written[-1])
        assert [message.seq for message in read][: len(written)] == written
        assert (await streams.stream_state(bus, streams.MEMORY)).first_seq == written[0]


async def test_a_stream_with_one_copy_has_no_raft_log_to_compact(bus):
    sent = bus.nats.stats["out_bytes"]
    await compact_log(bus, streams.MEMORY)
    assert bus.nats.stats["out_bytes"] == sent
