"""What sleep gives with a large language model, on three timelines.

The real questions are written to `questions/` in the given folder, and served from `answers/`
there, under the same names. Each depends on the answers before it, so a run gives the next one of
each timeline, and the figures only when all are answered. Or set REVERIE_LLM_URL.
"""

import hashlib
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from statistics import mean

import uvloop
from tests.support.chat_models import NOTHING, ChatModel

import reverie
from benchmarks import datasets, quality, rig
from reverie_engine.serving.status import service_status
from reverie_services.dream.consulting import INSTRUCTIONS

TIMELINES = ("accounts", "nurse", "flatmates")


unanswered: list[str] = []  # the first such question of each timeline, or ""


def from_files(folder: Path, data: dict) -> dict:
    text = json.dumps(data, ensure_ascii=False)
    name = f"{hashlib.sha256(text.encode()).hexdigest()[:8]}.json"
    with suppress(FileNotFoundError):
        return json.loads((folder / "answers" / name).read_text())
    if unanswered[-1]:
        return NOTHING
    unanswered[-1] = name
    (folder / "questions").mkdir(parents=True, exist_ok=True)
    (folder / "questions" / name).write_text(text.replace('{"n"', '\n{"n"'))
    (folder / "instructions.txt").write_text(INSTRUCTIONS)
    print("unanswered:", name)
    return NOTHING


async def measure(url: str) -> None:
    first, right, found, whole, report = [], [], [], [], rig.Report("with_llm")
    stores = [one for one in datasets.timelines() if one.name in TIMELINES]
    async with (
        rig.server() as bus,
        rig.running(bus, "recall", "dream", "worlds", REVERIE_LLM_URL=url),
        reverie.connect(bus.url) as client,
    ):
        for store in stores:
            unanswered.append("")
            memory = await quality.load(client, store)
            while (await memory.dream(mode="nrem")).degraded:
                pass
            await memory.stats(after_seq=(await memory.stats()).seq)
            for question in (one for one in store.changes if one.kind == "changed"):
                first.append((await memory.recall(question.query))[0].memory_id in question.right)
            told = (one for one in (await memory.list(1000)).memories if not one.derived_from)
            pairs = {(one.memory_id, one.superseded_by) for one in told if one.superseded_by}
            right += [pair in store.replaces for pair in pairs]
            found += [
                any(old == own for own, _ in pairs) for old in {old for old, _ in store.replaces}
            ]
            rules = (await memory.rules()).rules
            whole += [any(habit <= {*rule.evidence} for rule in rules) for habit in store.habits]
        calls = (await service_status(bus, "dream")).figures["llm_calls"]
    if any(unanswered):
        return
    report.add("changed: first", mean(first), at_least=0.85)
    report.add(f"supersessions ({len(right)}): precision", mean(right or [0]), at_least=0.95)
    report.add("outdated memories that are superseded", mean(found))
    report.add("habits that are a rule with all their evidence", mean(whole), at_least=0.85)
    report.add("memories a call", sum(len(one.memories) for one in stores) / calls, at_least=5)


if __name__ == "__main__":
    with ChatModel() as model:
        model.answer = lambda data: from_files(Path(sys.argv[1]), data)
        uvloop.run(measure(os.environ.get("REVERIE_LLM_URL") or model.url))
