"""What sleep gives with no language model."""

import pytest

from servers import cli, services
from steps import erasures_finished

LIFE = {
    "porto": ("2026-01-05", "Ada lives in Porto."),
    "nuts": ("2026-01-06", "Ada is allergic to peanuts."),
    "cat": ("2026-01-20", "My cat Miso hides under the boiler when it is cold."),
    "thanks": ("2026-01-21", "Thanks so much, that sounds good!"),
    "early": ("2026-02-01", "Never book anything for me before ten."),
    "bo": ("2026-02-10", "Bo lives in Ghent."),
    "shell": ("2026-03-01", "Ada is allergic to shellfish."),
    "vet": ("2026-04-02", "The vet says that our cat Miso has to lose a kilo."),
    "lisbon": ("2026-05-10", "Ada moved to Lisbon."),
}


@pytest.fixture
async def ada(url, memory):
    async with services(url, "dream", "wander", "express", "worlds", "imagination"):
        rows = [{"memory_id": id, "ts": ts, "content": text} for id, (ts, text) in LIFE.items()]
        courtesy = {"content": "I'll put together a plan for the cat Miso.", "source": "assistant"}
        await memory.stats(after_seq=(await memory.remember_many([*rows, courtesy])).seq)
        yield memory


async def suggested(memory, **view):
    return [(one.memory_id, one.by) for one in (await memory.suggestions(**view)).suggestions]


async def test_nrem_suggests_once_and_a_person_decides(url, ada):
    assert (await ada.dream(mode="nrem", persist=False)).suggestions and not await suggested(ada)
    dream = await ada.dream(mode="nrem")
    assert await suggested(ada) == [("porto", "lisbon")]
    assert (await ada.dreams()).dreams[0].suggestions == dream.suggestions
    assert "Ada moved to Lisbon" in (await cli(url, "suggestions", "--agent", "ada")).stdout
    assert (await ada.dream(mode="nrem")).suggestions == []
    await ada.supersede("porto", "lisbon")
    assert await suggested(ada) == [] != await suggested(ada, as_of_seq=dream.seq)


async def test_a_backdated_fact_is_the_outdated_one_and_a_dismissal_lasts(ada):
    await ada.dream(mode="nrem")
    await ada.remember("Bo lives in Leeds.", memory_id="leeds", ts="2025-01-01")
    await ada.dream(mode="nrem")
    assert ("leeds", "bo") in await suggested(ada)
    await ada.supersede("leeds", "bo", undo=True)
    await ada.revise("leeds", "Bo lives in York.", ts="2025-01-02")
    await ada.revise("lisbon", "Ada bought a kite.")
    await ada.dream(mode="nrem")
    assert await suggested(ada) == []


async def test_a_suggestion_goes_with_an_erased_memory(url, ada):
    await ada.dream(mode="nrem")
    async with services(url, "replay"):
        await ada.erase("porto")
        await erasures_finished(ada)
    assert "suggest " not in (await cli(url, "events", "grep", r"memory\.suggest")).stdout


async def test_one_instruction_is_a_candidate_and_rewordings_join_it(ada):
    rules = {rule.evidence[0]: rule for rule in (await ada.rules()).rules}
    assert rules.keys() == {"nuts", "shell", "early"} and rules["early"].basis == "instruction"
    texts = [
        "Ines always takes the train to work",
        "Ines commutes to work by train every day",
        "Ines always goes to work by train",
        "Please do not book me anything earlier than ten in the morning.",
    ]
    written = await ada.remember_many([{"content": t, "conversation": t} for t in texts])
    await ada.stats(after_seq=written.seq)
    after = {rule.rule_id: rule for rule in (await ada.rules()).rules}
    assert after[rules["early"].rule_id].support == 2
    (train,) = (rule for rule in after.values() if "train" in rule.statement)
    assert (train.basis, train.support) == ("repetition", 3)


async def test_the_queue_is_short_and_says_what_waits(ada):
    foods = "kiwi soy eggs milk oats corn figs lamb plums rice crab kale peas tuna yams".split()  # noqa: SIM905
    written = await ada.remember_many([{"content": f"Cy is allergic to {f}."} for f in foods])
    await ada.stats(after_seq=written.seq)
    listed = await ada.rules()
    assert (len(listed.rules), listed.waiting) == (15, 3)
    await ada.decide(listed.rules[0].rule_id, "dismissed")
    assert (await ada.rules()).waiting == 2


async def approved(memory, evidence):
    rule = next(rule for rule in (await memory.rules()).rules if evidence in rule.evidence)
    return (await memory.decide(rule.rule_id, "approved")).rule


@pytest.mark.parametrize("how", ["superseded", "contradicted"])
async def test_an_approved_rule_comes_up_for_review(ada, how):
    rule = await approved(ada, "nuts")
    assert (await ada.express("Order a snack with peanuts")).rules == [rule]
    if how == "superseded":
        written = await ada.remember("The clinic cleared her completely.", supersedes="nuts")
    else:
        written = await ada.remember("Ada is not allergic to peanuts.")
    await ada.stats(after_seq=written.seq)
    (contested,) = (
        one for one in (await ada.rules(status="contested")).rules if "nuts" in one.evidence
    )
    assert contested.against == [written.memory_id]
    assert (await ada.express("Order a snack with peanuts")).rules == []
    await ada.decide(rule.rule_id, "approved")
    assert len((await ada.express("Order a snack with peanuts")).rules) == 1


async def test_an_approval_survives_a_rollback(ada):
    rule, before = await approved(ada, "early"), await ada.stats()
    await ada.forget(all=True)
    await ada.stats(after_seq=(await ada.rollback(to_seq=before.seq)).seq)
    assert (await ada.rules(status="approved")).rules == [rule]


async def test_a_task_gets_the_preferences_and_a_question_of_fact_does_not(ada):
    pack = await ada.express("Arrange a breakfast meeting with the accountant")
    assert pack.text.startswith("Standing preferences") and "before ten" in pack.text
    assert "Standing" not in (await ada.express("Where does Bo live?")).text


async def test_a_profile(ada):
    await ada.identity("Ada's assistant")
    await ada.remember("Dentist appointment", occurred_at="2999-01-01")
    text = (await ada.express()).text
    headings = [line for line in text.splitlines() if not line.startswith("- ")]
    assert [heading.split()[0] for heading in headings] == [
        "Who",
        "Standing",
        "Memories:",
        "Coming",
    ]
    assert "Lisbon" in text and not any(word in text for word in ("Porto", "Thanks", "together"))
    assert "Porto" in (await ada.express(as_of="2026-03-01")).text


async def test_threads_and_scenes_share_a_matter_and_assert_nothing(ada):
    (thread,) = (await ada.wander("the cat")).associations[:1]
    assert [one.memory_id for one in thread.memories] == ["cat", "vet"]
    assert "“Miso”" in thread.why and "72 days apart" in thread.why
    scenes = (await ada.dream("the cat", seed=1)).scenes
    assert scenes and all(scene.content.endswith("?") for scene in scenes)
    assert {name for scene in scenes for name in scene.derived_from} <= LIFE.keys() - {"thanks"}
    await ada.forget(until="2026-03-31")
    await ada.remember("The printer needs toner.")
    assert "No thread" in (await ada.wander("the cat")).note


async def test_a_thread_needs_no_english(ada):
    other = ada.agent("ines")
    said = [
        "Estoy entrenando para la media maratón de Valencia.",
        "Corrí la media maratón de Valencia en 1:52.",
        "La caldera se revisa cada otoño.",
    ]
    memories = [{"content": text, "ts": f"2026-0{2 + n}-01"} for n, text in enumerate(said)]
    await other.stats(after_seq=(await other.remember_many(memories)).seq)
    assert [one.why for one in (await other.wander("maratón")).associations] == [
        "Both are about “Valencia”, 28 days apart."
    ]


async def test_introductions_give_categories_and_courtesies_no_scenario(ada):
    texts = ["Miso is a lovely name!", "I asked my manager Aisha for Friday off.", "sounds good"]
    await ada.remember_many([{"content": text, "source": "user"} for text in texts])
    found = [(await ada.categorize(name)).category for name in ("Miso", "Aisha", "Friday")]
    assert found == ["cat", "manager", "unknown"]
    for seed in range(12):
        scenario = (await ada.imagine("sampled", seed=seed)).scenario
        assert not any(words in scenario for words in ("sounds good", "together", "lovely"))


@pytest.mark.parametrize(
    ("rule", "later", "contests"),
    [
        ("I'm vegetarian, so no meat in recipes please.", "I'm not vegetarian any more.", True),
        ("I'm allergic to peanuts.", "Tests show I've outgrown my peanut allergy.", True),
        ("Never book anything before ten.", "Never book anything before nine.", True),
        ("Never book anything before ten.", "You can book things before ten now.", True),
        ("I always want a window seat.", "Actually I prefer aisle seats now.", True),
        ("Never call my wife Jean a patient.", "The physio has Jean on a frame now.", False),
        ("I'm allergic to peanuts.", "I'm now also allergic to sesame.", False),
        ("I'm allergic to peanuts.", "My sister is allergic to peanuts now.", False),
        ("Never book anything before ten.", "From now on, no bookings before ten please.", False),
    ],
)
async def test_what_takes_a_rule_back(url, memory, rule, later, contests):
    async with services(url, "worlds", "express"):
        written = await memory.remember(rule, memory_id="rule", source="user")
        await memory.stats(after_seq=written.seq)
        decided = await approved(memory, "rule")
        await memory.stats(after_seq=(await memory.remember(later, source="user")).seq)
        (now,) = (one for one in (await memory.rules()).rules if one.rule_id == decided.rule_id)
        assert (now.status == "contested", now.statement) == (contests, decided.statement)
        assert (rule in (await memory.express()).text) != contests


async def test_an_allergy_bears_on_any_meal(ada):
    assert "peanuts" in (await ada.express("suggest a Thai restaurant", max_tokens=200)).text
