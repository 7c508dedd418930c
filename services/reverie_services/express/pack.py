"""The text of a pack.

Each row is one line, and whatever came from a user is inside a JSON string on it. So a memory can
neither start a line of its own nor get outside its quotes to pose as a label or a heading.
"""

import re
from collections.abc import Sequence
from datetime import datetime

from reverie.protocol.simulation import Expressed, Pack
from reverie.protocol.views import Viewpoint
from reverie.protocol.worlds import Rule
from reverie_engine.text import terms
from reverie_engine.text.quoting import json_text

_RULES = "Approved rules:"
_SPECULATION = "Speculation. None of this has happened:"
_PIECE = re.compile(r"[A-Za-z]{1,6}|\d{1,2}|\S|\n")
_LEAST_CLIPPED_TOKENS = 24


def tokens(text: str) -> int:
    """An estimate that is above what common tokenizers count for ordinary text."""
    size = len(text.encode())
    return max(len(_PIECE.findall(text)) + (size - len(text)) // 2, -(-size * 2 // 7))


def label(row: Expressed, now: datetime) -> str | None:
    """None for a fact."""
    if row.dreamed or row.simulated:
        return "simulated, dreamed" if row.dreamed else "simulated, imagined"
    return "future" if row.occurred_at and row.occurred_at > now else None


class PackWriter:
    """Takes lines in order of worth while they fit, and lays them out by section."""

    def __init__(self, tense: str, max_tokens: int, view: Viewpoint, query: str) -> None:
        self._pack = Pack(tense, "", [], [], 0, view)
        self._room, self._share = max_tokens, max(max_tokens // 3, 3 * _LEAST_CLIPPED_TOKENS)
        self._asked = set(terms.terms_of(query))
        moment = f"{view.at:%Y-%m-%d %H:%M} UTC"
        self._facts = f"What was known as of {moment}:" if tense == "replay" else "Memories:"
        self._sections: dict[str, list[tuple[str, str]]] = {
            heading: [] for heading in (_RULES, self._facts, _SPECULATION)
        }
        self._seen: set[str] = set()

    def add_rule(self, rule: Rule) -> None:
        if self._fit(_RULES, "", f"- {json_text(rule.statement)}"):
            self._pack.rules.append(rule)

    def add(self, row: Expressed, kind: str | None) -> None:
        gist = " ".join([str(kind), *re.findall(r"[^\s.,!]+", row.content.casefold())])
        if gist in self._seen or self._room < 8:
            return
        heading = _SPECULATION if kind else self._facts
        when = f"{row.occurred_at:%Y-%m-%d}" if row.occurred_at else "undated"
        speaker = f" from {json_text(row.source)}" if row.source else ""
        lead = f"- [{kind}] {when}{speaker}: " if kind else f"- {when}{speaker}: "
        budget = min(self._share, self._room - self._opening(heading)) - tokens(f'{lead}""\n')
        text = self._excerpt(row.content, budget)
        if text and self._fit(heading, str(row.occurred_at), lead + json_text(text)):
            self._seen.add(gist)
            row.content = text
            self._pack.memories.append(row)

    def finish(self) -> Pack:
        """Within a section, lines are in time order, so that later news reads as later."""
        self._pack.text = "\n".join(
            line
            for heading, lines in self._sections.items()
            if lines
            for line in (heading, *(text for _, text in sorted(lines, key=lambda own: own[0])))
        )
        self._pack.tokens = tokens(self._pack.text)
        return self._pack

    def _opening(self, heading: str) -> int:
        return 0 if self._sections[heading] else tokens(f"{heading}\n")

    def _fit(self, heading: str, order: str, line: str) -> bool:
        cost = self._opening(heading) + tokens(f"{line}\n")
        if cost > self._room:
            return False
        self._room -= cost
        self._sections[heading].append((order, line))
        return True

    def _excerpt(self, text: str, budget: int) -> str | None:
        """The text if it fits; else, of a long one, the part that starts where it matches best."""
        if len(text) <= 4 * budget and tokens(json_text(text)[1:-1]) <= budget:
            return text
        if budget < _LEAST_CLIPPED_TOKENS or tokens(text[: 4 * self._share]) <= self._share / 2:
            return None
        spans: Sequence[tuple[int, int]] = list(terms.sentences(text)) or [(0, 0)]
        start, _ = max(spans, key=lambda s: len(self._asked & {*terms.terms_of(text[s[0] : s[1]])}))
        size = 4 * budget
        while True:
            part = "…" * (start > 0) + text[start : start + size] + "…" * (start + size < len(text))
            if tokens(json_text(part)[1:-1]) <= budget:
                return part
            size = size * 9 // 10
