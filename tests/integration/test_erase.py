import asyncio
import base64
import json

import pytest

import reverie
from histories import random_events
from reverie_engine.log import streams, tail
from reverie_engine.storage import snapshots
from reverie_engine.storage.projection import Projection
from reverie_services.recall import endings
from reverie_services.replay import eraser
from servers import cli, eventually, everything_stored, services
from steps import START, erasures_finished, publish, take_snapshot

SECRET = "The safe opens with xylophone 4711"
TRACES = [b"xylophone", b"private-tag", b"private-source", b"private-value"]


async def test_erase_leaves_neither_text_nor_vector(local_nats, url, bus, memory):
    secret = {"memory_id": "s", "content": SECRET, "event_id": "e1", "ts": "2026-01-01"}
    secret |= {"tags": ["private-tag"], "source": "private-source"}
    await memory.remember("The kettle is blue", memory_id="keep")
    sequences = await publish(
        bus,
        [
            ("remember", secret),
            ("remember", secret),
            ("remember", {"content": SECRET, "importance": 9}),
            ("revise", {"memory_id": "s", "metadata": {"k": "private-value"}}),
            ("forget", {"memory_id": "s"}),
        ],
    )
    await bus.store([("KANNAKA.events.ada.memory.remember", json.dumps(secret).encode()[:-1])])
    await bus.store([("platform.t3_memory.written.ada", json.dumps(secret).encode())])
    await memory.stats(after_seq=sequences[-1])
    announced = []
    await tail.read(bus, streams.T3, announced.extend)
    events = [json.loads(message.data) for message in announced]
    vector = next(e["vectors"][0]["int8"] for e in events if e.get("log_seq") == sequences[0])
    traces = [*TRACES, vector.encode(), base64.b64decode(vector)]
    for _ in range(3):
        await take_snapshot(bus)
    stored = await everything_stored(bus, local_nats.store)
    assert all(trace in stored for trace in traces)

    assert (await memory.erase("s")).count == 1
    assert (await memory.history("s")).versions == []
    assert (await memory.list(as_of="2026-06-01")).memories == []
    hidden = await memory.stats()
    assert (hidden.erasing, hidden.rejected) == (1, 0)
    async with services(url, "replay"):
        await cli(url, "erase", "s", "--agent", "ada")
        await eventually(lambda: snapshots.listed(bus))
    stored = await everything_stored(bus, local_nats.store)
    assert not any(trace in stored for trace in traces)
    assert b"The kettle is blue" in stored and b'"erased":true' in stored
    assert (await memory.stats()).digest == hidden.digest


@pytest.mark.parametrize(("most_planned", "loads"), [(10, False), (1, True)])
async def test_replay_loads_an_agent_only_for_a_large_erasure(
    local_nats, url, bus, memory, monkeypatch, most_planned, loads
):
    loaded = []

    def projection(*arguments):
        loaded.append(Projection(*arguments))
        return loaded[-1]

    monkeypatch.setattr(endings, "_MOST_PLANNED", most_planned)
    monkeypatch.setattr(eraser, "Projection", projection)
    await memory.remember_many([{"content": SECRET, "memory_id": "s"}, {"content": "Fine"}])
    async with services(url, "replay"):
        await memory.erase("s")
        await erasures_finished(memory)
    stored = await everything_stored(bus, local_nats.store)
    assert b"xylophone" not in stored and b"Fine" in stored
    assert bool(loaded) == loads


async def test_an_erased_memory_does_not_come_back(local_nats, url, bus, tmp_path):
    file = tmp_path / "notes.jsonl"
    file.write_text(json.dumps({"content": SECRET, "tags": ["x"]}) + '\n{"content": "Fine"}\n')
    async with reverie.connect(url, agent="ada") as memory:
        async with services(url, "recall", "replay"):
            await cli(url, "import", file, "--agent", "ada")
            exported = (await cli(url, "export", "--agent", "ada")).stdout.splitlines()
            await cli(url, "erase", "--tags", "x", "--agent", "ada")
        await bus.jetstream(f"STREAM.DELETE.{streams.SNAPSHOTS}")
        async with services(url, "recall", "replay"):
            await cli(url, "import", file, "--agent", "ada")
            await publish(bus, [("remember", json.loads(exported[0]))])
            assert [m.content for m in (await memory.list()).memories] == ["Fine"]
            await erasures_finished(memory)
    assert b"xylophone" not in await everything_stored(bus, local_nats.store)


async def test_erase_all_takes_every_event_of_one_agent(local_nats, url, bus, memory):
    await publish(bus, [("remember", {"content": SECRET}), ("sing", {"song": "private-value"})])
    await memory.agent("bo").remember("Bo stays")
    async with services(url, "replay"):
        assert (await memory.erase(all=True)).count == 1
        await memory.remember("A new start")
        await erasures_finished(memory)
    stored = await everything_stored(bus, local_nats.store)
    assert not any(trace in stored for trace in TRACES)
    assert (await memory.agents()).counts == {"ada": 1, "bo": 1}


@pytest.mark.parametrize("deletions", [0, 1, 4, 9])
async def test_an_interrupted_erasure_resumes(url, bus, monkeypatch, deletions):
    real, budget = streams.delete_messages, iter(range(deletions))
    interrupted = []

    async def failing(bus, stream, sequences):
        for seq in sequences:
            if next(budget, None) is None:
                interrupted.append(seq)
                raise reverie.Unavailable("interrupted")
            await real(bus, stream, [seq])

    async def was_interrupted():
        return interrupted

    async with reverie.connect(url, agent="ada") as memory:
        with monkeypatch.context() as patch:
            patch.setattr(streams, "delete_messages", failing)
            async with services(url, "recall", "replay"):
                await publish(bus, random_events(1, size=60, start=START))
                await memory.erase(source="ada")
                expected = await memory.stats()
                await eventually(was_interrupted)
        async with services(url, "recall", "replay"):
            assert (await memory.stats()).digest == expected.digest
            await erasures_finished(memory)
        async with services(url, "recall"):
            after = await memory.stats()
    assert (after.digest, after.rejected, after.erasing) == (expected.digest, expected.rejected, 0)


async def test_the_cli_says_when_nothing_can_finish_an_erasure(url, memory):
    await memory.remember(SECRET, memory_id="s")
    done = await cli(url, "erase", "s", "--agent", "ada", check=False)
    assert done.returncode == 1 and "replay service" in done.stderr


async def test_the_cli_waits_through_a_restart_of_recall(url):
    async with reverie.connect(url, agent="ada") as memory:

        async def has_begun():
            return (await memory.stats()).erasing

        async with services(url, "recall"):
            await memory.remember(SECRET, memory_id="s")
            erasing = asyncio.create_task(cli(url, "erase", "s", "--agent", "ada"))
            await eventually(has_begun)
        await asyncio.sleep(4)  # longer than a client tries by itself
        async with services(url, "replay", "recall"):
            assert (await erasing).returncode == 0
            assert not await has_begun()


@pytest.mark.parametrize("selection", [{"memory_id": "s"}, {"all": True}])
async def test_erase_reaches_what_no_fold_accepts(local_nats, url, bus, memory, selection):
    body = json.dumps({"memory_id": "s", "content": SECRET}).encode()
    subjects = {"ada": "KANNAKA.events.ada.memory.recall", "bo": "platform.t3_memory.written.bo"}
    async with services(url, "replay"):
        for agent, subject in subjects.items():
            await bus.store([(subject, body)])
            assert b"xylophone" in await everything_stored(bus, local_nats.store)
            assert (await memory.agent(agent).erase(**selection)).count == 0
            await erasures_finished(memory.agent(agent))
            assert b"xylophone" not in await everything_stored(bus, local_nats.store)
    assert (await memory.agent("nobody").erase(**selection)).seq == 0


@pytest.mark.parametrize("verb", ["forget", "erase"])
async def test_an_ending_under_a_used_event_id_says_that_it_did_nothing(memory, verb):
    end = getattr(memory, verb)
    for name in ("a", "b"):
        await memory.remember("Hello", memory_id=name, event_id=name)
    assert await end("a", event_id="end") == await end("a", event_id="end")
    for used in ("b", "end"):
        with pytest.raises(reverie.Rejected, match="another write"):
            await end("b", event_id=used)
    assert (await memory.stats()).count == 1


async def test_the_command_refuses_an_option_that_the_shell_left_empty(url, memory):
    await memory.remember("Hello", source="bo")
    options = ["--agent", "ada", "--source", "bo", "--conversation", ""]
    done = await cli(url, "forget", *options, check=False)
    assert "--conversation is empty" in done.stderr and (await memory.stats()).count == 1
