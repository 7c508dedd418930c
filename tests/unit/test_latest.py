"""The ranking's guess at what is outdated, with the real model."""

import pytest

from stores import BACKGROUND, order, recall, store


def told(*texts, **fields):
    """An HRM in which these were said a month apart, among other notes."""
    said = [{"content": text, "ts": f"2026-0{n}-01"} | fields for n, text in enumerate(texts, 1)]
    return store(said + BACKGROUND)


@pytest.mark.parametrize("fields", [{}, {"source": "user", "conversation": "chat"}])
@pytest.mark.parametrize(
    ("old", "new", "query"),
    [
        ("Ravi studies at Durham", "Ravi studies at Exeter", "Where does Ravi study?"),
        ("My badge number is 4471", "My badge number is 9020", "What is my badge number?"),
        ("My gym fee is 30", "My gym fee is 35", "How much is my gym fee this month?"),
        ("The retro is on Monday", "The retro has moved to Friday", "When is the retro?"),
        ("I live in Utrecht", "I moved to Delft last week", "Where do I live?"),
    ],
)
def test_a_new_value_leads_and_the_old_one_stays(old, new, query, fields):
    hrm = told(old, new, **fields)
    first, second, *_ = recall(hrm, query)
    assert (first.content, first.outdated_by) == (new, None)
    assert (second.content, second.outdated_by) == (old, first.memory_id)
    assert first.score >= second.score
    then = recall(hrm, query, as_of="2026-01-15")[0]
    assert (then.content, then.outdated_by) == (old, None)


@pytest.mark.parametrize(
    ("old", "new", "query"),
    [
        ("Ravi is allergic to eggs", "Ravi is allergic to soya", "What is Ravi allergic to?"),
        ("Ravi's address is 4 Elm Row", "Ute's address is 9 Kiln Lane", "Ravi's address"),
        ("My address is 4 Elm Row", "My sister's address is 9 Kiln Lane", "What is my address?"),
        ("I have a hamster", "I have a parrot", "What pets do I have?"),
        ("I live in Utrecht", "I might move to Delft", "Where do I live?"),
        ("Lunch is at 12", "Just for today, lunch is at 2", "When is lunch?"),
        ("I live in Utrecht", "I wish I lived in Rome", "Where do I live?"),
        ("I cycle to work", "Just this once I'm taking the bus to work", "How do I get to work?"),
    ],
)
def test_what_can_both_be_true_outdates_nothing(old, new, query):
    assert [hit.outdated_by for hit in recall(told(old, new), query, k=2)] == [None, None]


def test_two_speakers_do_not_outdate_each_other():
    said = [("I live in Utrecht", "ada"), ("I live in Delft", "bo")]
    hrm = store([{"content": text, "source": who} for text, who in said])
    assert [hit.outdated_by for hit in recall(hrm, "Where do they live?")] == [None, None]


def test_a_question_about_the_past_finds_the_old_value():
    hrm = told("Ravi studies at Durham", "Ravi studies at Exeter")
    assert 0 in order(hrm, "Where did Ravi use to study?", k=2)


def test_a_value_that_comes_back_is_current_again():
    hrm = told(*(f"Ravi's desk is in room {room}" for room in (12, 30, 12)))
    first, second, *_ = recall(hrm, "Which room is Ravi's desk in?")
    assert (first.memory_id, first.repeats, second.outdated_by) == ("2", 2, "2")


def test_moving_back_is_a_move():
    hrm = told(*(f"I live in {town}" for town in ("Leeds", "York", "Leeds")))
    assert order(hrm, "Where do I live?", k=2) == [2, 1]


def test_upcoming_events_with_one_text_are_not_repeats():
    days = ("2027-03-02", "2027-06-02", "2027-06-02")
    hrm = store([{"content": "Eye test", "occurred_at": day} for day in days])
    assert sorted(hit.repeats for hit in recall(hrm, "eye test")) == [1, 2]


def test_repeats_take_one_place():
    same = {"content": "Ravi's shell is fish"}
    apart = [same | {"source": "ute"}, same | {"tags": ["a"]}, same | {"metadata": {"key": 1}}]
    hrm = store([same] * 300 + apart + [{"content": "Ravi's shell prompt is green"}])
    assert sorted(hit.repeats for hit in recall(hrm, "Ravi's shell")) == [1, 1, 1, 1, 300]


def test_yesterday_is_the_users_own():
    meals = {"soup": "2026-06-09T20:00-07:00", "pasta": "2026-06-10T20:00-07:00"}
    hrm = store([{"content": f"Ravi ate {meal}", "ts": ts} for meal, ts in meals.items()])
    query, morning = "What did Ravi eat yesterday?", "2026-06-11T16:00Z"
    assert order(hrm, query, at="2026-06-11T09:00-07:00")[0] == 1
    assert order(hrm, query, at=morning, timezone="america/los angeles")[0] == 1
    assert order(hrm, query, at=morning)[0] == 0


def test_a_floor_keeps_an_exact_code_and_camel_case_counts_in_parts():
    long = "After the long holiday weekend the garden club's newsletter went out late, "
    hrm = store([{"content": long + code} for code in ("ETIMEDOUT", "see parseInvoiceDate")])
    assert order(hrm, "ETIMEDOUT", min_similarity=0.9) == [0]
    assert order(hrm, "parseInvoiceDate", min_similarity=0.9) == [1]
    assert recall(hrm, "invoice", explain=True)[0].explain["keywords"] > 0


@pytest.mark.parametrize("towns", [("Leeds", "York"), ("York", "Leeds"), ("Paris", "Nairobi")])
def test_two_memories_are_enough(towns):
    hrm = store([{"content": f"I live in {town}"} for town in towns])
    assert order(hrm, "Where do I live?") == [1, 0]
