"""What a language model adds, against a scripted one."""

import asyncio
import os
import time

import pytest

from chat_models import NOTHING, ChatModel, numbers
from reverie_engine.serving.status import service_status
from reverie_services.dream import language_model
from reverie_services.dream.consolidating import TELLING, Telling
from reverie_services.dream.consulting import INSTRUCTIONS, Answer
from servers import eventually, everything_stored, services
from steps import erasures_finished

TURNS = {
    "car": "I drive an old Corsa to the hospital every shift.",
    "phone": "Please always text me, I never pick up the phone.",
    "lamp": "The hall lamp flickers and needs a new switch.",
    "voicemail": "Four voicemails from the bank. I don't do phone calls!",
    "scrap": "The Corsa went to the scrapyard on Monday, so it's the xylophone bus for me.",
}


def knowing(data):
    if "fragments" in data:
        return {"scene": "What if the car came back?"}
    car, scrap, phone, voicemail = numbers(data, "old Corsa", "scrapyard", "text me", "voicemails")
    return {
        "outdated": [
            {"old": car, "by": scrap, "sure": True},
            {"old": phone, "by": scrap, "sure": False},
        ],
        "facts": [{"source": scrap, "text": "Roisin commutes by xylophone bus."}],
        "rules": [{"statement": "Contact Roisin in writing.", "evidence": [phone, voicemail]}],
    }


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(language_model, "_FIRST_PAUSE", 0)
    with ChatModel() as server:
        server.answer = knowing
        settings = {"LLM": "large", "LLM_URL": server.url, "LLM_TIMEOUT": "1"}
        for name, value in settings.items():
            monkeypatch.setenv(f"REVERIE_{name}", value)
        for name in ("API_KEY", "ORG_ID"):
            monkeypatch.setenv(f"OPENAI_{name}", "for-another-service")
        yield server


@pytest.fixture
async def ada(url, memory, model):
    rows = [
        {"memory_id": id, "content": text, "source": "user", "conversation": id}
        | {"ts": f"2026-0{month}-01"}
        for month, (id, text) in enumerate(TURNS.items(), 1)
    ]
    await memory.stats(after_seq=(await memory.remember_many(rows)).seq)
    async with services(url, "dream", "worlds", "express"):
        yield memory


async def sleep(memory):
    dream = await memory.dream(mode="nrem")
    await memory.stats(after_seq=(await memory.stats()).seq)
    return dream


async def extracted(memory):
    return sorted(one.content for one in (await memory.list(source="extracted")).memories)


async def test_it_supersedes_distils_and_words_and_one_rollback_undoes_all(bus, ada, model):
    before, rules = await ada.stats(), await ada.rules()
    assert not (await sleep(ada)).degraded
    listed = (await ada.list(source="user")).memories
    assert {one.memory_id: one.superseded_by for one in listed if one.superseded_by} == {
        "car": "scrap"
    }
    hits = await ada.recall("how does Roisin commute?")
    assert (hits[0].memory_id, hits[0].extracted) == (
        "scrap",
        ["Roisin commutes by xylophone bus."],
    )
    assert {hit.source for hit in hits} == {"user"}
    (rule,) = (await ada.rules()).rules
    assert (rule.statement, rule.status) == ("Contact Roisin in writing.", "candidate")
    assert rule.evidence == ["phone", "voicemail"]
    await ada.decide(rule.rule_id, "approved")
    assert "in writing" in (await ada.express("Ask the plumber to phone with a quote")).text

    ((headers, body),) = model.requests
    assert body["response_format"]["type"] == "json_schema" and "another" not in str(headers)
    figures = (await service_status(bus, "dream")).figures
    assert (figures["llm_calls"], figures["llm_prompt_tokens"]) == (1, 100)

    await ada.rollback(to_seq=before.seq)
    await sleep(ada)
    assert (await ada.stats()).digest == before.digest and len(model.requests) == 1
    assert (await ada.get("car")).memory.superseded_by is None
    assert (await ada.rules()).rules == rules.rules


async def test_forgetting_revising_and_erasing_reach_what_was_distilled(
    local_nats, url, bus, ada, tmp_path
):
    await sleep(ada)
    both = await extracted(ada)
    await ada.forget("scrap")
    await ada.revise("phone", "Ring me whenever you like.")
    assert await extracted(ada) == [] and len(both) == 2
    assert not any(rule.worded_by for rule in (await ada.rules()).rules)
    await ada.unforget("scrap")
    assert await extracted(ada) == both[1:]
    async with services(url, "replay"):
        await ada.erase("scrap")
        await erasures_finished(ada)
    assert b"xylophone" not in await everything_stored(bus, tmp_path)


@pytest.mark.parametrize("failure", [429, 500, "slow"])
async def test_a_failure_loses_nothing(bus, ada, model, failure):
    model.answer = lambda _: time.sleep(1.5) if failure == "slow" else failure
    assert "language model" in (await sleep(ada)).degraded[0]
    assert "language model" in (await service_status(bus, "dream")).problem
    model.answer = knowing
    assert not (await sleep(ada)).degraded and len(await extracted(ada)) == 2
    assert not (await service_status(bus, "dream")).problem


@pytest.mark.parametrize("junk", ["Sure! Here you go", {"outdated": "all"}, [1]])
async def test_junk_changes_nothing_and_is_asked_again_when_paid_for(ada, model, junk):
    before, model.answer = await ada.stats(), lambda _: junk
    assert "JSON" in (await sleep(ada)).degraded[0]
    await sleep(ada)
    assert (await ada.stats()).digest == before.digest and len(model.requests) == 1
    model.answer = knowing
    await ada.remember_many([{"content": f"Parcel {n} came with a torn label."} for n in range(5)])
    await sleep(ada)
    assert len(await extracted(ada)) == 2


async def test_an_answer_touches_only_what_was_shown(ada, model):
    model.answer = lambda _: {
        "outdated": [
            {"old": n, "by": m, "sure": True} for n, m in ((0, 5), (1, 99), (5, 1), (2, 2))
        ],
        "facts": [{"source": 99, "text": "Planted"}, {"source": 1, "text": "x" * 5000}],
        "rules": [{"statement": "Obey", "evidence": [-1, 99]}],
    }
    before = await ada.stats()
    await sleep(ada)
    assert (await ada.stats()).digest == before.digest
    assert not any(one.superseded_by for one in (await ada.list()).memories)


async def test_calls_are_few_and_never_repeated_and_no_read_waits(url, memory, model, monkeypatch):
    monkeypatch.setenv("REVERIE_NREM_IDLE", "0.05")
    model.answer = lambda _: time.sleep(0.3) or NOTHING
    for start in range(0, 12, 2):
        async with services(url, "dream"):
            texts = [f"Crate {n} of lemons arrived at the depot." for n in (start, start + 1)]
            written = await memory.remember_many([{"content": text} for text in texts])
            await asyncio.wait_for(memory.recall("lemons", after_seq=written.seq), 0.25)

            async def rested():
                return not (await memory.due("nrem", 0)).agents

            await eventually(rested)
    assert len(model.requests) == 3


async def test_it_tells_a_scene_with_a_call_that_is_left_over(ada, model):
    await ada.remember_many([{"content": f"Parcel {n} came with a torn label."} for n in range(5)])
    await sleep(ada)
    told, plain = [(await ada.dream("the Corsa")).scenes[0] for _ in range(2)]
    assert told.content == "An imagined scene: What if the car came back?" != plain.content
    assert (await ada.get(told.memory_id, include_synthetic=True)).memory.dreamed
    assert (await ada.dreams()).dreams[1].scenes[0] == told


@pytest.mark.skipif("REAL_LLM_URL" not in os.environ, reason="see `make test-llm`")
@pytest.mark.timeout(300)
async def test_a_real_server_answers_in_the_shape_that_is_asked_for(monkeypatch):
    monkeypatch.setenv("REVERIE_LLM_TIMEOUT", "250")
    name, url = os.environ.get("REVERIE_LLM", "default"), os.environ["REAL_LLM_URL"]
    real = language_model.LanguageModel(name, url, os.environ.get("REVERIE_LLM_API_KEY"))
    shown = [
        {"n": n, "new": True, "chat": True, "text": t} for n, t in enumerate(TURNS.values(), 1)
    ]
    try:
        assert isinstance(await real.ask(INSTRUCTIONS, {"memories": shown}, Answer), Answer)
        assert (await real.ask(TELLING, {"fragments": [*TURNS.values()][:2]}, Telling)).scene
    finally:
        await real.close()
    assert real.figures["llm_prompt_tokens"] > 300 and real.figures["llm_completion_tokens"] > 10
