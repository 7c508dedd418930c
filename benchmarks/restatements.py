"""Invented stores in which a fact is said again with a new value, among look-alikes."""

import random
from datetime import UTC, datetime, timedelta
from itertools import combinations, product

from benchmarks.datasets import Conversation, Question

PEOPLE = "Mira Tom Inés Kofi Hana Raj Lena Omar Sofia Piet Yuki Noor Dara Emil Zoe Ivan".split()  # noqa: SIM905
PLACES = ["Leeds", "Graz", "Turin", "Bergen", "Ghent", "Cork", "Lyon", "Split"]
FIRMS = ["Northmill", "Southgate", "Ferrow", "Alder Labs", "Kestrel", "Brightway"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
NUMBERS = [f"555-0{number}" for number in range(140, 190, 3)]

# A statement, its question and its values. The first half is for fitting, and the rest is not.
FACTS = [
    ("{who} works at {}.", "Where does {who} work?", FIRMS),
    ("{whose} phone number is {}.", "What is {whose} phone number?", NUMBERS),
    ("{whose} yoga class is on {}.", "When is {whose} yoga class?", DAYS),
    ("{whose} favourite colour is {}.", "{whose} favourite colour", ["red", "teal", "ochre"]),
    ("{who} drives a {}.", "Which car does {who} drive?", ["Skoda", "Fiat", "Volvo", "Kia"]),
    ("{whose} rent is {} a month.", "How much is {whose} rent?", ["€700", "€850", "€920"]),
    ("{who} lives in {}.", "Where does {who} live?", PLACES),
    ("{whose} editor is {}.", "Which editor does {who} use?", ["Vim", "Helix", "Emacs", "Zed"]),
    ("{whose} dentist is Dr {}.", "Who is {whose} dentist?", ["Okoye", "Lind", "Baptiste"]),
    ("{who} wakes up at {}.", "What time does {who} wake up?", ["6:30", "7:15", "8:00"]),
    ("{who} banks with {}.", "Which bank does {who} use?", ["Monzo", "Triodos", "Nordea"]),
    ("{whose} desk is on floor {}.", "Where is {whose} desk?", ["2", "5", "9", "11"]),
]


# For each of those, how a new value may be told instead.
TOLD = [
    "{who} started a job at {}.",
    "{who} has a new number, {}.",
    "{whose} yoga has moved to {}.",
    "These days {who} is all about {}, having changed colours.",
    "{who} switched to a {}.",
    "{whose} landlord raised it to {}.",
    "{who} moved to {}.",
    "{who} switched to {} for writing code.",
    "{who} now has Dr {} look after the teeth.",
    "{who} has changed the alarm to {}.",
    "{who} moved the money to {}.",
    "{who} has been moved up to floor {}.",
]


def stores(*, fitted: bool) -> list[Conversation]:
    facts = [(*fact, told) for fact, told in zip(FACTS, TOLD, strict=True)]
    half = facts[:6] if fitted else facts[6:]
    shapes = product((1, 4, 16), (False, True), (False, True))
    return [_store(half, size, turns, reworded) for size, turns, reworded in shapes]


def _store(facts: list, size: int, turns: bool, reworded: bool) -> Conversation:
    rng, said, asked = random.Random(f"{facts[0][0]}{size}{turns}{reworded}"), [], []
    replaces = set()
    for number, who in enumerate(PEOPLE[:size]):
        for fact, (statement, question, values, told) in enumerate(facts):
            names = {"who": who, "whose": f"{who}'s"}
            if turns and not (number or reworded or "{who}" in statement + question):
                names = {"whose": "my"}
            days = sorted(rng.sample(range(300), rng.choice([1, 2, 2, 3])))
            ids = [f"{who}-{fact}-{day}" for day in days]
            for memory_id, day, value in zip(ids, days, rng.sample(values, len(days)), strict=True):
                text = (told if reworded and day > days[0] else statement).format(value, **names)
                said.append((day, memory_id, text[0].upper() + text[1:]))
            replaces |= set(combinations(ids, 2))
            kind = "unchanged" if len(ids) == 1 else "reworded" if reworded else "restated"
            asked.append(Question(question.format(**names), kind, {ids[-1]}, set(ids[:-1])))
    start = datetime(2025, 1, 1, tzinfo=UTC)
    memories = [
        {"memory_id": memory_id, "content": text, "ts": (start + timedelta(day)).isoformat()}
        | ({"source": "user", "conversation": f"day{day}"} if turns else {})
        for day, memory_id, text in sorted(said)
    ]
    return Conversation(
        "restated",
        f"{size}-{turns}-{reworded}",
        memories,
        [],
        rng.sample(asked, min(len(asked), 24)),
        replaces,
    )


# Questions that no store here has anything to do with. The thresholds were chosen on the even ones.
OFF_TOPIC = """
What is the capital of Peru?
Who painted the Night Watch?
How far is Neptune from the sun?
What is the boiling point of nitrogen?
Explain how volcanoes form.
When did the Byzantine empire fall?
What is the square root of 1764?
Translate 'lighthouse' into Finnish.
How do bees make honey?
Who wrote Moby-Dick?
What is the tallest mountain in Africa?
Why is the sky blue?
How many moons does Saturn have?
What are the rules of cricket?
Write a haiku about glaciers.
What does DNA stand for?
Which element has the symbol W?
How do submarines stay under water?
Who won the battle of Hastings?
What is the speed of sound?
Tell me about Mayan pyramids.
What language is spoken in Suriname?
How long do tortoises live?
What causes the northern lights?
""".strip().splitlines()
