"""An embedding endpoint that refuses, throttles, or is away."""

import asyncio
import threading
import time
from email.utils import formatdate

import pytest

import reverie
from notes import NOTES
from reverie_engine.embedding.models import load_model
from reverie_engine.embedding.sources import ModelSettings
from servers import cli, eventually, everything_stored, services
from steps import erasures_finished, problem_of, recovered

AWAY = 503, "Down for maintenance"


@pytest.fixture
async def memory(url, endpoint, monkeypatch):
    endpoint.configure(monkeypatch)
    async with reverie.connect(url, agent="ada") as client:
        yield client


def test_an_error_gives_the_endpoints_own_words_and_no_text_or_secret(endpoint):
    with pytest.raises(reverie.Unavailable, match=r"401.*Incorrect"):
        load_model(ModelSettings("small", endpoint.url, "wrong")).embed(["Tea"])
    model = load_model(ModelSettings("small", endpoint.url + "?code=sesame", "key"))
    text = 'The "safe" opens\nwith xylophone 4711, señor'
    endpoint.refusal = lambda texts: (400, f"Unfit input: {texts[0][:38]}... at ?code=sesame")
    with pytest.raises(reverie.Unavailable, match="Unfit input") as refused:
        model.embed_query(text)
    assert not any(word in str(refused.value) for word in ("safe", "xylophone", "sesame"))


@pytest.mark.parametrize("path", ["?api-version=2", "/embeddings?api-version=2", "/?api-version=2"])
def test_a_query_string_is_kept(endpoint, path):
    load_model(ModelSettings("small", endpoint.url + path, "key")).embed(["Tea"])
    assert endpoint.requests[0][1] == "/v1/embeddings?api-version=2"


@pytest.mark.parametrize("as_date", [False, True])
async def test_recall_starts_after_a_429_and_waits_as_it_was_told(url, endpoint, memory, as_date):
    def throttle(_):
        wait = formatdate(time.time() + 2.5, usegmt=True) if as_date else "1.5"
        return len(endpoint.requests) == 1 and (429, "Slow down", {"Retry-After": wait})

    endpoint.refusal = throttle
    async with services(url, "recall"):
        await memory.stats(after_seq=(await memory.remember("Tea")).seq)
    assert endpoint.requests[1][0] - endpoint.requests[0][0] >= 1.4


async def test_a_long_retry_after_at_the_start_is_kept_too(url, bus, endpoint, memory):
    endpoint.refusal = lambda _: (429, "Slow down", {"Retry-After": "60"})
    async with services(url, "recall", ready=False):
        await problem_of(bus, "recall", "Slow down")
        await asyncio.sleep(1.5)
    assert len(endpoint.requests) == 1


async def test_nothing_is_sent_during_a_long_retry_after(url, endpoint, memory):
    async with services(url, "recall"):
        endpoint.refusal = lambda _: (429, "Slow down", {"Retry-After": "60"})
        await memory.remember("Ada plays the violin")
        await asyncio.sleep(0.3)
        sent, hits = len(endpoint.requests), await memory.recall("violin")
        await asyncio.sleep(1)
        assert len(hits) == 1 and "Slow down" in hits.degraded[-1]
        assert len(endpoint.requests) == sent


@pytest.mark.parametrize("status", [400, 500])
async def test_a_limit_on_inputs_is_found(url, endpoint, memory, status):
    endpoint.refusal = lambda texts: len(texts) > 10 and (status, "At most 10 inputs")
    async with services(url, "recall", "dream"):
        notes = [{"content": note} for note, _ in NOTES]
        written = await memory.remember_many(notes)
        await asyncio.wait_for(memory.stats(after_seq=written.seq), 9)
        assert not (await memory.recall("Who has a food allergy?")).degraded
        assert (await memory.dream("food")).seeds


async def test_a_refused_text_stops_only_itself_and_is_named(url, endpoint, memory, capsys):
    endpoint.refusal = lambda texts: "A xylophone" in texts and (400, "Content policy")
    notes = [{"content": f"Note {n}"} for n in range(40)]
    notes.insert(3, {"content": "A xylophone", "memory_id": "odd-one"})
    async with services(url, "recall", "replay"):
        written = await memory.remember_many(notes)
        stats = await asyncio.wait_for(memory.stats(after_seq=written.seq), 9)
        hits = await memory.recall("xylophone")
        assert (stats.pending, stats.unembedded, hits[0].memory_id) == (0, 1, "odd-one")
        assert "odd-one" in hits.degraded[0]
        await memory.erase(written.memory_ids[0])
        await erasures_finished(memory)
    logged = capsys.readouterr().out
    assert "odd-one" in logged and "Content policy" in logged and "xylophone" not in logged
    endpoint.refusal = lambda _: None
    async with services(url, "recall"):

        async def embedded():
            return not (await memory.recall("xylophone")).degraded

        await eventually(embedded)


async def test_no_text_is_blamed_when_all_are_refused(url, bus, endpoint, memory):
    async with services(url, "recall"):
        endpoint.refusal = lambda _: (400, "Out of credit")
        written = await memory.remember("Tea")
        await problem_of(bus, "recall", "Out of credit")
        endpoint.refusal = lambda _: None
        assert (await memory.stats(after_seq=written.seq)).unembedded == 0
        await recovered(bus, "recall")


async def test_with_the_endpoint_away_answers_and_status_say_so(url, bus, endpoint, memory):
    async with services(url, "recall", "express"):
        await memory.stats(after_seq=(await memory.remember("Ada plays the violin")).seq)
        endpoint.refusal = lambda _: AWAY
        hits = await memory.recall("violin", min_similarity=0.2)
        assert not hits.results and "maintenance" in hits.degraded[0]
        assert "maintenance" in (await memory.express("violin")).degraded[0]
        status = await cli(url, "status", "--service", "recall", check=False)
        assert status.returncode == 1 and "degraded" in status.stdout
    async with services(url, "recall"):  # it starts with what it knows of the model
        assert (await memory.recall("violin")).results
        endpoint.refusal = lambda _: None
        await recovered(bus, "recall")
        assert not (await memory.recall("violin", min_similarity=0.2)).degraded


async def test_a_first_start_waits_for_the_endpoint_and_says_why(url, bus, endpoint, memory):
    endpoint.refusal = lambda _: AWAY
    async with services(url, "recall", ready=False):
        await problem_of(bus, "recall", "maintenance")
        endpoint.refusal = lambda _: None
        await recovered(bus, "recall")
        await memory.stats(after_seq=(await memory.remember("Tea")).seq)


async def test_an_erase_does_not_wait_for_the_backlog(local_nats, url, bus, endpoint, memory):
    gate = threading.Event()
    async with services(url, "recall", "replay"):
        await memory.stats(after_seq=(await memory.remember("A xylophone", memory_id="s")).seq)
        endpoint.refusal = lambda _: not gate.wait(60) and AWAY
        notes = [{"content": f"Note {n}", "memory_id": f"n{n}"} for n in range(100)]
        written = await memory.remember_many([{"content": "Xylophone", "memory_id": "t"}, *notes])
        try:
            for name in "st":
                await memory.erase(name)
            await asyncio.wait_for(erasures_finished(memory), 10)
            assert (await memory.stats()).pending == len(notes)
        finally:
            gate.set()
        await memory.stats(after_seq=written.seq)
    assert b"ylophone" not in await everything_stored(bus, local_nats.store)
