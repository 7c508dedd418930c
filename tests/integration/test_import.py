import asyncio
import json

import pytest

import reverie
from reverie_engine.embedding.embedder import Embedder
from reverie_engine.importing import SAMPLE
from reverie_engine.importing.formats import Source
from reverie_engine.importing.reader import EventReader
from reverie_services.cli.importing import uploading
from servers import LocalNats, cli, eventually, free_port, services

UNDO = "To undo this, and all that follows it: reverie rollback --to-seq 0 --agent ada\n"


async def test_the_sample_is_searchable_at_once_and_goes_in_once(memory, url):
    command = ("import", "--sample", "--agent", "ada")
    done = await cli(url, *command)
    assert (done.stdout, done.stderr) == ("Imported 25 rows into ada.\n", UNDO)
    stats = await memory.stats()
    assert (stats.count, stats.pending) == (23, 0)
    assert "Lisbon" in (await memory.recall("where does Ada live?"))[0].content
    assert "Porto" in (await memory.recall("where does Ada live?", as_of="2026-04-01"))[0].content
    assert (await cli(url, *command)).stdout == "Imported 0 rows into ada; 25 already there.\n"
    assert (await memory.stats()).seq == stats.seq


async def test_bad_rows_are_named_and_the_good_go_in(memory, url, tmp_path):
    file = tmp_path / "notes.csv"
    file.write_text(
        "kind;memory_id;content;importance;mo\x1bod\n;a;Tea;0,9;glad\nrevise;nobody;Coffee\n"
        + ";;Juice;high\n" * 30
        + "revise;a;Green tea\n"
    )
    done = await cli(url, "import", file, "--agent", "ada", "--json", check=False)
    report, notes = json.loads(done.stdout), done.stderr.removesuffix(UNDO).splitlines()
    assert (done.returncode, report["imported"], report["failed"]) == (1, 2, 31)
    assert [error["line"] for error in report["errors"]] == list(range(3, 34))
    assert notes[0] == f"{file}, line 3: there is no memory with this memory_id"
    assert notes[1] == f"{file}, line 4: importance: 'high' is not a number"
    assert notes[20:] == [
        "... and 11 more bad rows",
        "Ignored, as no event has such a field: mo\\x1bod",
    ]
    found = (await memory.get("a")).memory
    assert (found.content, found.importance) == ("Green tea", 0.9)


async def test_a_pipe_keeps_its_order_and_its_repeats_across_batches(memory, url):
    rows = [{"memory_id": "m", "content": "Count", "metadata": {"n": n}} for n in range(300)]
    piped = json.dumps(rows + [{"content": "Again"}] * 2).encode()
    await cli(url, "import", "--user", "bo@example.com", stdin=piped)
    bo = memory.agent(user="bo@example.com")
    assert ((await bo.stats()).count, (await bo.get("m")).memory.metadata) == (3, {"n": 299})


async def test_requests_fit_a_small_max_payload(tmp_path):
    rows = [{"content": "x", "metadata": {"pad": "y" * 9000}}] * 20 + [{"content": "z" * 70_000}]
    piped = "\n".join(map(json.dumps, rows)).encode()
    with LocalNats(tmp_path, "max_payload: 65536") as server:
        async with services(server.url, "recall"):
            done = await cli(server.url, "import", "--agent", "ada", stdin=piped, check=False)
    assert done.stdout == "Imported 20 rows into ada; 1 failed.\n"
    assert (
        done.stderr
        == "<stdin>, line 21: the event is larger than the server's max_payload\n" + UNDO
    )


async def test_a_missing_file_stops_the_import_before_it_starts():
    nowhere = f"nats://127.0.0.1:{free_port()}"
    done = await cli(nowhere, "import", SAMPLE, "typo.csv", "--agent", "ada", check=False)
    assert done.returncode == 2
    assert done.stderr == "reverie: cannot read typo.csv: there is no such file\n"


@pytest.fixture
def embedding_allowed(monkeypatch):
    """An event that the service's embedder waits for."""
    allowed, texts = asyncio.Event(), Embedder.texts

    async def held(*arguments, **options):
        await allowed.wait()
        return await texts(*arguments, **options)

    monkeypatch.setattr(Embedder, "texts", held)
    monkeypatch.setattr(uploading, "POLL_SECONDS", 0.02)
    return allowed


async def upload(client, path):
    tally = uploading.ImportReport()
    with path.open("rb") as file:
        sending = uploading.Upload(client, tally)
        await sending.send(path.name, iter(EventReader(Source(file))), file)
        await sending.finish()
    return tally


async def test_a_stalled_import_fails_and_its_repeat_outwaits_the_timeout(
    embedding_allowed, memory, url, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(uploading, "STALL_SECONDS", 0.2)
        with pytest.raises(reverie.Unavailable, match="embedding has made no progress"):
            await upload(memory, SAMPLE)
    async with reverie.connect(url, agent="ada", timeout=0.5) as hasty:
        repeat = asyncio.create_task(upload(hasty, SAMPLE))
        assert not (await asyncio.wait([repeat], timeout=1.2))[0]
        embedding_allowed.set()
        assert (await repeat).duplicates == 25
    assert (await memory.stats()).pending == 0


async def test_the_backlog_is_bounded(embedding_allowed, memory, tmp_path):
    async def backlog_is_full():
        return (await memory.stats()).count >= 4096

    (path := tmp_path / "many.csv").write_text("content\n" + "Again\n" * 5000)
    running = asyncio.create_task(upload(memory, path))
    await eventually(backlog_is_full)
    await asyncio.sleep(0.3)
    assert (await memory.stats()).count == 4096
    embedding_allowed.set()
    assert (await running).imported == 5000
