"""LoCoMo and BEAM as memories and questions. The files are not part of the project."""

import json
import os
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from reverie.protocol.limits import MAX_CONTENT_BYTES
from reverie_engine.text import terms

TURN = timedelta(seconds=30)
FITTED_BEAM = {"1", "4", "7", "10", "13", "16", "19"}  # the other chats are kept unseen


@dataclass
class Question:
    query: str
    kind: str
    right: set[str]
    stale: set[str] = field(default_factory=set)


@dataclass
class Conversation:
    dataset: str
    name: str
    memories: list[dict]
    questions: list[tuple[str, set[str]]]  # each with the ids of its evidence
    changes: list[Question] = field(default_factory=list)  # about facts that may have changed
    replaces: set[tuple[str, str]] = field(default_factory=set)  # older and newer ids
    habits: list[set[str]] = field(default_factory=list)  # the ids that say each

    @property
    def fitted(self) -> bool:
        """Whether the ranking's weights and signals were chosen on it."""
        return self.dataset == "locomo" or self.name in FITTED_BEAM


def folder() -> Path:
    path = Path(os.environ.get("DATA", "data"))
    if not (path / "locomo").is_dir():
        raise SystemExit("Set DATA to a folder with locomo/ and beam/: see docs/benchmarks.md")
    return path


def conversations() -> list[Conversation]:
    locomo = [_locomo(path) for path in sorted((folder() / "locomo").glob("*.json"))]
    return locomo + [_beam(path.parent) for path in sorted(folder().glob("beam/*/chat.json"))]


def in_sentences(chat: Conversation) -> Conversation:
    """As people chat: a message for each sentence. Its id is its turn's, a # and its number."""
    memories = []
    for turn in chat.memories:
        speaker, _, said = turn["content"].partition(": ")
        for number, (start, end) in enumerate(terms.sentences(said)):
            when = datetime.fromisoformat(turn["ts"]) + timedelta(seconds=number)
            own = {"memory_id": f"{turn['memory_id']}#{number}", "ts": when.isoformat()}
            memories.append(turn | own | {"content": f"{speaker}: {said[start:end].strip()}"})
    return Conversation("sentences", chat.name, memories, chat.questions)


def turn_of(memory_id: str) -> str:
    return memory_id.partition("#")[0]


def timelines() -> list[Conversation]:
    found = []
    for path in sorted((folder() / "timelines").glob("*.json")):
        raw = json.loads(path.read_text())
        asked = [
            Question(one["query"], one["kind"], {*one.get("right", ())}, {*one.get("stale", ())})
            for one in raw["questions"]
        ]
        replaces = {(old, new) for old, new in raw["replaces"]}
        habits = [set(habit["evidence"]) for habit in raw["habits"]]
        found.append(
            Conversation("timeline", path.stem, raw["memories"], [], asked, replaces, habits)
        )
    return found


def preferences() -> list[Conversation]:
    """Ten stores, each with one PrefEval preference of every topic, and then a long chat."""
    topics = [json.loads(path.read_text()) for path in sorted(folder().glob("prefeval/*.json"))]
    chats, found = [_locomo(path) for path in sorted(folder().glob("locomo/*.json"))], []
    for number in range(10):
        items = {f"p{index}": topic[number] for index, topic in enumerate(topics)}
        start = datetime(2023, 1, 1, tzinfo=UTC)
        memories = [_memory(id, one["preference"], "user", id, start) for id, one in items.items()]
        for index, turn in enumerate(chats[number % len(chats)].memories):
            said = turn["content"].removeprefix(f"{turn['source']}: ")
            memories.append(turn | {"content": said, "source": ("assistant", "user")[index % 2]})
        asked = [Question(one["question"], "preference", {id}) for id, one in items.items()]
        found.append(Conversation("prefeval", str(number), memories, [], asked))
    return found


def _locomo(path: Path) -> Conversation:
    raw, memories = json.loads(path.read_text()), []
    sessions = raw.get("conversation", raw)
    for number in sorted(int(key[8:]) for key in sessions if re.fullmatch(r"session_\d+", key)):
        start = _utc(sessions[f"session_{number}_date_time"], "%I:%M %p on %d %B, %Y")
        for index, turn in enumerate(sessions[f"session_{number}"]):
            photo = f" [photo: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            text = f"{turn['speaker']}: {turn['text']}{photo}"
            when = start + index * TURN
            memories.append(_memory(turn["dia_id"], text, turn["speaker"], number, when))
    asked = [
        (qa["question"], re.findall(r"D\d+:\d+", str(qa["evidence"])))
        for qa in raw["qa"]
        if qa["category"] <= 4
    ]
    return _conversation("locomo", path.stem, memories, asked)


def _beam(path: Path) -> Conversation:
    memories, when = [], datetime(2024, 1, 1, tzinfo=UTC)
    for batch in json.loads((path / "chat.json").read_text()):
        for message in (message for turn in batch["turns"] for message in turn):
            anchor = message.get("time_anchor")
            when = _utc(anchor, "%B-%d-%Y") if anchor else when + TURN
            text = re.sub(r"\s*->->[^\n]*$", "", message["content"])
            memories.append(
                _memory(message["id"], text, message["role"], batch["batch_number"], when)
            )
    groups = json.loads((path / "probing_questions/probing_questions.json").read_text())
    asked = [
        (question["question"], _flat(question.get("source_chat_ids") or []))
        for group in groups.values()
        for question in group
    ]
    chat = _conversation("beam", path.name, memories, asked)
    for question in groups["knowledge_update"]:
        ids = question["source_chat_ids"]
        new, old = ({*_flat(ids.get(part) or [])} for part in ("updated_info", "original_info"))
        if new and old:
            chat.changes.append(Question(question["question"], "update", new, old - new))
    return chat


def _utc(text: str, form: str) -> datetime:
    return datetime.strptime(text, form).replace(tzinfo=UTC)


def _memory(
    memory_id: object, text: str, source: str, conversation: object, when: datetime
) -> dict:
    return {
        "memory_id": str(memory_id),
        "content": text,
        "source": source,
        "conversation": str(conversation),
        "ts": when.isoformat(),
    }


def _flat(ids: object) -> list[str]:
    if isinstance(ids, dict | list):
        parts = ids.values() if isinstance(ids, dict) else ids
        return [one for part in parts for one in _flat(part)]
    return [str(ids)]


def _conversation(dataset: str, name: str, memories: list[dict], asked: list) -> Conversation:
    known = {memory["memory_id"] for memory in memories}
    questions = [(text, known & set(evidence)) for text, evidence in asked]
    # One BEAM message is past the limit on content. If it is evidence, it counts as missed.
    memories = [memory for memory in memories if len(memory["content"]) <= MAX_CONTENT_BYTES]
    return Conversation(dataset, name, memories, [pair for pair in questions if pair[1]])
