import asyncio
import json

import pytest

from reverie_services.imagination.service import Daydreams
from reverie_services.recall import simulation_verbs
from reverie_services.recall.categories.statements import Reading
from servers import cli, eventually, services


@pytest.fixture
async def mind(url, memory):
    async with services(url, "imagination"):
        yield memory


async def category(memory, entity):
    return (await memory.categorize(entity)).category


@pytest.mark.parametrize(
    ("text", "entity", "statements"),
    [
        ("Rex is a dog", "Rex", [("rex", "dog")]),
        ("My neighbour is a very good baker from Lyon.", "neighbour", [("neighbour", "baker")]),
        ("Ada: Rex is a dog who barks.", "Rex", [("rex", "dog")]),
        ("Ada: we went hiking!", "Ada", []),
        ("Yesterday Rex chased a ball", "Rex", []),
        ("The dog chased Rex", "dog", []),
        ("Mary Ann's cat sleeps", "Mary Ann", []),
        ("Rex is not a cat", "Rex", []),
        ("Rex is a cat?", "Rex", []),
        ("It is a shame", "shame", []),
    ],
)
def test_reading_an_episode(text, entity, statements):
    reading = Reading(text, None, {})
    assert (reading.entity, reading.statements) == (entity, statements)


async def test_statements_are_indexed_whole_across_turns(memory, monkeypatch):
    monkeypatch.setattr(simulation_verbs, "_INDEXED_ROWS_A_TURN", 2)
    names = ["Rex", "Fido", "Bello", "Laika", "Snoopy"]
    await memory.remember_many([{"content": f"{name} is a dog"} for name in names])
    found = await asyncio.gather(*map(memory.categorize, names))
    assert [(one.category, len(one.evidence)) for one in found] == [("dog", 1)] * 5


async def test_trust_decides_what_is_admitted(memory):
    await memory.trust("bo", 0.3)
    await memory.remember_many([{"content": "Rex is a dog", "source": "bo"}] * 2)
    assert await category(memory, "Rex") == "unknown"
    await memory.trust("cy", 0.2)
    await memory.remember("Our pet", source="cy", metadata={"entity": "Rex", "category": "Dog"})
    admitted = await memory.categorize("rex")
    assert (admitted.category, [e.trust for e in admitted.evidence]) == ("dog", [0.3, 0.2])
    await memory.remember("Rex is a wolf", source="di")
    assert await category(memory, "Rex") == "unknown"
    await memory.trust("di", 0.9)
    await memory.remember("Rex is a dog", source="ed", simulated=True)
    assert (await category(memory, "Rex"), await category(memory, "Bo")) == ("wolf", "interlocutor")
    assert (await memory.categorize("Rex", as_of_seq=admitted.view.seq)).category == "dog"


async def test_an_entity_like_several_examples_is_induced(memory):
    texts = [
        "Rex is a dog",
        "Rex barks and fetches sticks",
        "Bolt barks and fetches sticks",
        "Tom purrs",
    ]
    await memory.remember_many([{"content": text} for text in texts])
    assert await category(memory, "Bolt") == "unknown"
    await memory.remember_many(
        [{"content": "Fido is a dog"}, {"content": "Fido fetches and barks"}]
    )
    induced = await memory.categorize("Bolt")
    assert (induced.category, {e.example.lower() for e in induced.evidence}) == (
        "dog",
        {"rex", "fido"},
    )
    assert await category(memory, "Tom") == "unknown"


async def test_the_seeds_three_scenarios(mind):
    await mind.remember_many([{"content": "Rex is a dog"}, {"content": "Something odd happened"}])
    assert (await mind.imagine()).scenario is None
    await mind.remember_many([{"content": "Tom is a cat"}, {"content": "Rex chased a ball"}])
    first, second = await mind.imagine(), await mind.imagine()
    assert first.scenario == 'What if we combined "Rex is a dog" with "Tom is a cat"?'
    assert (first.novelty, second.novelty, (await mind.imagine("novel")).novelty) == (1, 0.5, 1)


async def test_counts_are_exact_under_concurrent_calls_and_retries(mind):
    await mind.remember_many([{"content": "Rex is a dog"}, {"content": "Tom is a cat"}])
    replies = await asyncio.gather(*(mind.imagine(event_id=f"e{n % 20}") for n in range(30)))
    assert sorted({round(1 / reply.novelty) for reply in replies}) == list(range(1, 21))


async def test_1000_idle_cycles_nest_no_text_and_stop_growing(memory, monkeypatch):
    monkeypatch.setenv("REVERIE_IMAGINE_INTERVAL", "0")
    await memory.remember_many(
        [{"content": f"{name} is a dog"} for name in ("Rex", "Bo", "Pip", "Uma")]
    )
    daydreams = Daydreams()
    finished = [await daydreams.turn(memory, "") for _ in range(1000)]
    rows = [m for m in (await memory.list(include_synthetic=True)).memories if m.simulated]
    assert finished.index(True) == len(rows) == 6
    assert all(m.content.count("What if") == 1 and m.source == "self_imagination" for m in rows)


async def test_an_idle_agent_imagines_and_then_waits(url, memory, monkeypatch):
    monkeypatch.setenv("REVERIE_IMAGINE_IDLE", "0.1")
    await memory.remember_many([{"content": f"{name} is a dog"} for name in ("Rex", "Bo", "Pip")])

    async def imagined():
        return (await memory.stats()).synthetic

    async with services(url, "imagination"):
        await eventually(imagined)
        await asyncio.sleep(0.4)
    assert await imagined() == 1


async def test_the_novelty_evaluation_writes_its_verdict(mind, url, tmp_path):
    await cli(url, "eval", "novelty", "--out", tmp_path / "results.json")
    results = json.loads((tmp_path / "results.json").read_text())
    assert (
        results["novelty"] == pytest.approx([1, 1 / 2, 1 / 3]) and results["verdict"] == "decline"
    )
    assert len(results["sampled"]["novelty"]) == 4


@pytest.mark.parametrize("ending", ["forget", "erase"])
async def test_rows_outside_the_view_do_not_move_a_category(memory, ending):
    def about(entity, features, **more):
        return {"content": "Seen", "metadata": {"entity": entity, "features": features} | more}

    habits = ["barks", "fetches"]
    dogs = [about(name, habits, category="dog") for name in ("Rex", "Fido")]
    seq = (await memory.remember_many([*dogs, about("Zed", habits)])).seq
    before = await memory.categorize("Zed")
    later = ["Rex", *["Zed"] * 40, *(f"Other{n}" for n in range(160))]
    await memory.remember_many([about(name, ["sleeps"]) | {"tags": ["later"]} for name in later])
    past = await memory.categorize("Zed", as_of_seq=seq)
    await getattr(memory, ending)(tags=["later"])
    for found in (past, await memory.categorize("Zed")):
        assert (found.category, found.evidence) == ("dog", before.evidence)
