import json

import pytest

import reverie
from servers import cli, services
from steps import erasures_finished

OLD, NEW = "Ravi's car is a green Fiat", "Got rid of it. Buses only from here on"


def marks(memories):
    return [(memory.memory_id, memory.superseded_by) for memory in memories]


@pytest.fixture
async def moved(memory):
    """`new` supersedes `old`, and shares no word with it."""
    await memory.remember(OLD, memory_id="old", ts="2026-01-01")
    await memory.remember_many([{"content": f"Ravi's car needs {n} litres"} for n in range(90)])
    await memory.remember(NEW, memory_id="new", supersedes=["old"], ts="2026-03-01")
    await memory.stats(after_seq=(await memory.stats()).seq)
    return memory


async def test_a_successor_comes_with_what_it_supersedes(moved):
    hits = await moved.recall("green Fiat", explain=True, min_similarity=0.4)
    assert marks(hits[:2]) == [("new", None), ("old", "new")]
    assert sum(hits[0].explain.values()) == pytest.approx(hits[0].score)
    assert marks(await moved.recall("green Fiat", 1)) == [("new", None)]
    assert (await moved.get("old")).memory.superseded_by == "new"
    assert marks(await moved.recall("green Fiat", as_of="2026-02-01")) == [("old", None)]
    await moved.forget("new")
    assert marks(await moved.recall("green Fiat", 1)) == [("old", None)]


@pytest.mark.parametrize("reused", ["old", "new"])
async def test_an_id_that_is_used_again_after_a_forget_starts_afresh(moved, reused):
    await moved.forget(reused)
    await moved.remember("Something else", memory_id=reused)
    assert (await moved.get("old")).memory.superseded_by is None


async def test_chains_work_and_cycles_are_refused(moved):
    await moved.remember("A cargo bike arrived", memory_id="newest")
    said = await moved.supersede("new", "newest")
    chain = [("newest", None), ("new", "newest"), ("old", "new")]
    assert marks(await moved.recall("green Fiat", 3)) == chain
    for refused, reason in [
        (lambda: moved.supersede("newest", "old"), "cycle"),
        (lambda: moved.remember(OLD, memory_id="old", supersedes=["newest"]), "cycle"),
        (lambda: moved.supersede("old", "old"), "itself"),
        (lambda: moved.supersede("old", "nobody"), "no memory"),
        (lambda: moved.remember("Lost", supersedes=["nobody"]), "no memory"),
    ]:
        with pytest.raises(reverie.Rejected, match=reason):
            await refused()
    await moved.supersede("old", "new", undo=True)
    assert marks(await moved.recall("green Fiat", 1)) == [("old", None)]
    assert marks(await moved.recall("green Fiat", 3, as_of_seq=said.seq)) == chain
    await moved.supersede("newest", "old")


async def test_a_dream_supersedes_no_fact(memory):
    await memory.remember(OLD, memory_id="old")
    await memory.remember(NEW, simulated=True, supersedes=["old"])
    assert (await memory.get("old", include_synthetic=True)).memory.superseded_by is None


async def test_it_survives_an_export_and_a_file(url, moved, tmp_path):
    await moved.remember("A cargo bike arrived", memory_id="newest")
    await moved.supersede("new", "newest")
    exported = (await cli(url, "export", "--agent", "ada")).stdout
    await cli(url, "import", "--agent", "bo", stdin=exported.encode())
    expected = marks(await moved.recall("green Fiat", 3))
    assert marks(await moved.agent("bo").recall("green Fiat", 3)) == expected
    await cli(
        url, "events", "replay", "--agent", "ada", "--to", "2999-01-01", "--out", tmp_path / "f"
    )
    found = await cli(url, "recall", "green Fiat", "-k", 3, "--file", tmp_path / "f", "--json")
    hits = json.loads(found.stdout)["results"]
    assert [(hit["memory_id"], hit["superseded_by"]) for hit in hits] == expected


@pytest.mark.parametrize(("erased", "left"), [("old", "new"), ("new", "old")])
async def test_erasing_either_leaves_the_other_current(url, moved, erased, left):
    async with services(url, "replay"):
        await moved.erase(erased)
        await erasures_finished(moved)
    await moved.remember("Something else", memory_id=erased)
    assert (await moved.get(left)).memory.superseded_by is None
    assert (await moved.get(erased)).memory.superseded_by is None


async def test_similar_lists_earlier_memories_and_is_not_logged(url, moved):
    written = await moved.remember("Ravi's car is a red Fiat", similar=2)
    assert len(written.similar) == 2 and written.similar[0].memory_id == "old"
    assert written.memory_id not in [hit.memory_id for hit in written.similar]
    assert "similar" not in (await cli(url, "events", "grep", "red Fiat")).stdout
    assert OLD in (await cli(url, "remember", OLD, "--similar", 3, "--agent", "ada")).stdout


async def test_a_pack_never_has_a_claim_without_its_correction(url, moved):
    await moved.remember("The corner shop sells stamps")
    async with services(url, "express"):
        stale = [{"memory_id": "old", "content": OLD}]
        for fields in ({"query": "green Fiat"}, {"candidates": stale}):
            lines = (await moved.express(**fields)).text.splitlines()
            assert f'- [superseded by "new"] 2026-01-01, id "old": "{OLD}"' in lines
            assert f'- [current] 2026-03-01, id "new": "{NEW}"' in lines
        profile = (await moved.express(until="2026-06-01")).text
        assert NEW in profile and OLD not in profile
        for budget in range(20, 120, 10):
            text = (await moved.express("green Fiat", max_tokens=budget)).text
            assert OLD not in text or NEW in text
        assert OLD not in (await moved.express("green Fiat", until="2026-02-01")).text


async def test_a_pack_stops_where_relevance_does(url, memory):
    filler = "The committee went through the parking figures and found nothing to add. " * 40
    notes = ["The lift is out of order", "Stamps are in the top drawer", "Ute plays the oboe"]
    minutes = f"{filler}My physiotherapist says I must give up jogging. {filler}"
    written = await memory.remember_many([{"content": text} for text in (*notes, minutes)])
    async with services(url, "express"):
        assert (await memory.express("How deep is Lake Baikal?", after_seq=written.seq)).text == ""
        assert "oboe" in (await memory.express("Do I know any musicians?")).text
        assert "oboe" in (await memory.express("Which instrument does Ute play?")).text
        pack = await memory.express("which exercise was I told to stop?", max_tokens=85)
        assert "jogging" in pack.text


async def test_what_is_upcoming_is_a_fact_dated_in_the_users_zone(url, memory, monkeypatch):
    await memory.remember("Dentist appointment", occurred_at="2999-03-02T02:00Z", memory_id="d")
    assert len(await memory.recall("dentist")) == len((await memory.list()).memories) == 1
    assert not await memory.recall("dentist", allow_future=False)
    async with services(url, "express"):
        assert "[upcoming] 2999-03-02" in (await memory.express("dentist")).text
        assert "2999-03-01" in (await memory.express("dentist", timezone="America/Denver")).text
        assert not (await memory.express("dentist", allow_future=False)).text
        with pytest.raises(reverie.InvalidInput, match="IANA"):
            await memory.express("dentist", timezone="../etc/passwd")
        monkeypatch.setenv("REVERIE_TIMEZONE", "America/Denver")
        assert "2999-03-01" in (await memory.express("dentist")).text
