"""Invented stories and sentences to fit on. They are model-written and model-labelled.

A line is `mark|source|text`. The marks: `f:key` a fact that each later line of its key replaces;
`l:key` a look-alike that does not; `h:key` one habit; `r` a standing instruction; `s` a stable
fact; `n` something passing; `c` chatter. `?key|task|text` is a task that the key's lines bear on.
"""

import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import combinations
from pathlib import Path

from benchmarks.datasets import Conversation, Question

START = datetime(2025, 1, 1, tzinfo=UTC)


def load() -> list[Conversation]:
    """Each memory has its mark in its metadata."""
    texts = (path.read_text() for path in sorted(Path(__file__).parent.glob("*.txt")))
    return [_story(part) for text in texts for part in re.split("^# ", text, flags=re.M)[1:]]


def _story(text: str) -> Conversation:
    name, *lines = text.strip().splitlines()
    story, marked = Conversation("story", re.sub(r"\W+", "-", name)[:40], [], []), defaultdict(list)
    for number, (mark, source, said) in enumerate(line.split("|") for line in lines if line):
        if mark.startswith("?"):
            key = mark[1:].rpartition(":")[2]
            story.changes.append(
                Question(said, "applies", {*marked[f"h:{key}"], *marked[f"r:{key}"]})
            )
            continue
        marked[mark].append(str(number))
        memory = {"memory_id": str(number), "content": said, "source": source}
        memory |= {"ts": (START + timedelta(days=3 * number)).isoformat()}
        memory |= {} if source == "agent" else {"conversation": str(number)}
        story.memories.append(memory | {"metadata": {"mark": mark[0]}})
    facts = (ids for mark, ids in marked.items() if mark.startswith("f:"))
    story.replaces = {pair for ids in facts for pair in combinations(ids, 2)}
    story.habits = [set(ids) for mark, ids in marked.items() if mark.startswith("h:") and ids]
    return story
