"""The text of a pack.

Each row is one line, and whatever came from a user is inside a JSON string on it. So a memory can
neither start a line of its own nor get outside its quotes to pose as a label or a heading.
"""

import re
from datetime import datetime, tzinfo

from reverie.protocol.searching import Span
from reverie.protocol.simulation import Express, Expressed, Pack
from reverie.protocol.times import from_datetime
from reverie.protocol.views import Viewpoint
from reverie.protocol.worlds import Rule
from reverie_engine.text import terms
from reverie_engine.text.quoting import json_text
from reverie_engine.text.tokens import tokens
from reverie_engine.zones import in_zone

_IDENTITY = "Who this is:"
_RULES = "Approved rules:"
_STANDING = "Standing preferences, as they were stated:"
_UPCOMING = "Coming up:"
_SPECULATION = "Speculation. None of this has happened:"
_LEAST_CLIPPED_TOKENS = 16
_LEAST_SHARE = 40  # tokens: below this, fewer rows are better than shorter ones
_PASSAGE_WORTH = 1.5  # in words that are shared with the query

Key = tuple[str | None, str | None]  # two agents may use one id


def key_of(row: Expressed) -> Key:
    return row.agent, row.memory_id


def correction_of(row: Expressed) -> Key | None:
    name = row.superseded_by or row.outdated_by
    return (row.agent, name) if name else None


def label(row: Expressed) -> str | None:
    """None for a fact."""
    if row.dreamed or row.simulated:
        return "simulated, dreamed" if row.dreamed else "simulated, imagined"
    return None


class PackWriter:
    """Takes lines in order of worth while they fit, and lays them out by section."""

    def __init__(
        self, agent: str, request: Express, view: Viewpoint, now: datetime, zone: tzinfo
    ) -> None:
        self._agent = agent
        self._pack = Pack(request.tense, "", [], [], 0, view)
        self._room, self._now, self._zone = request.max_tokens, now, zone
        self._asked = set(terms.terms_of(request.query or ""))
        known = f"What was known as of {self._local(view.at):%Y-%m-%d %H:%M %Z}:"
        self._facts = known if request.tense == "replay" else "Memories:"
        self._is_profile = not (request.query or request.candidates)
        headings = (_RULES, _IDENTITY, _STANDING, self._facts, _UPCOMING, _SPECULATION)
        self._sections: dict[str, list[tuple[str, str]]] = {heading: [] for heading in headings}

    def add_identity(self, identity: str) -> None:
        text = self._excerpt(identity, self._room // 4, (0, 1))
        if text and self._fit(_IDENTITY, "", f"- {json_text(text)}"):
            self._pack.identity = text

    def add_rule(self, rule: Rule) -> None:
        if self._fit(_RULES, "", f"- {json_text(rule.statement)}"):
            self._pack.rules.append(rule)

    def add_rows(self, rows: list[Expressed], passages: dict[Key, Span]) -> None:
        """A superseded row goes in only after its successor, which must come before it here."""
        ruled = {name for rule in self._pack.rules for name in rule.evidence[:1]}
        rows = _without_repeats([r for r in rows if not (r.standing and r.memory_id in ruled)])
        standings = {correction_of(row): "seems current" for row in rows if row.outdated_by}
        standings |= {correction_of(row): "current" for row in rows if row.superseded_by}
        leads = [self._lead(row, standings.get(key_of(row))) for row in rows]
        costs = [tokens(f'{lead}""\n') for lead in leads]
        share = self._share(costs, rows)
        shown: set[Key | None] = {None}
        for row, lead, cost in zip(rows, leads, costs, strict=True):
            heading = self._heading(row)
            if correction_of(row) not in shown:
                continue
            budget = min(share, self._room - self._opening(heading) - cost)
            text = self._excerpt(row.content, budget, passages.get(key_of(row), (0, 0)))
            if text and self._fit(heading, str(row.occurred_at), lead + json_text(text)):
                shown.add(key_of(row))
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

    def _heading(self, row: Expressed) -> str:
        if label(row):
            return _SPECULATION
        if self._is_profile and row.occurred_at and row.occurred_at > self._now:
            return _UPCOMING
        return _STANDING if row.standing and self._pack.tense != "replay" else self._facts

    def _opening(self, heading: str) -> int:
        return 0 if self._sections[heading] else tokens(f"{heading}\n")

    def _fit(self, heading: str, order: str, line: str) -> bool:
        cost = self._opening(heading) + tokens(f"{line}\n")
        if cost > self._room:
            return False
        self._room -= cost
        self._sections[heading].append((order, line))
        return True

    def _local(self, moment: datetime) -> datetime:
        return in_zone(from_datetime(moment), self._zone)

    def _lead(self, row: Expressed, standing: str | None) -> str:
        notes = [label(row)]
        if row.occurred_at and row.occurred_at > self._now and not label(row):
            notes.append("upcoming")
        if row.superseded_by:
            notes.append(f"superseded by {json_text(row.superseded_by)}")
        elif row.outdated_by:
            notes.append(f"may be outdated by {json_text(row.outdated_by)}")
        else:
            notes.append(standing)
        marks = "".join(f"[{note}] " for note in notes if note)
        when = f"{self._local(row.occurred_at):%Y-%m-%d}" if row.occurred_at else "undated"
        speaker = f" from {json_text(row.source)}" if row.source else ""
        name = f", id {json_text(row.memory_id)}" if row.memory_id else ""
        owner = f" in {json_text(row.agent)}" if row.agent not in (None, self._agent) else ""
        return f"- {marks}{when}{speaker}{name}{owner}: "

    def _share(self, leads: list[int], rows: list[Expressed]) -> int:
        """The most tokens of one text: long ones divide what the short ones leave."""
        room = self._room - self._opening(self._facts) - sum(leads) - len(rows)
        sizes = sorted(tokens(json_text(row.content[: 4 * self._room])) for row in rows)
        for done, size in enumerate(sizes):
            if size * (len(sizes) - done) > room:
                return max(room // (len(sizes) - done), _LEAST_SHARE)
            room -= size
        return self._room

    def _excerpt(self, text: str, budget: int, passage: tuple[int, int]) -> str | None:
        """The text if it fits; else, of a long one, the part that starts where it matches best."""
        if len(text) <= 4 * budget and tokens(json_text(text)[1:-1]) <= budget:
            return text
        if budget < _LEAST_CLIPPED_TOKENS:
            return None

        def merit(span: tuple[int, int]) -> float:
            start, end = span
            shared = self._asked.intersection(terms.terms_of(text[start:end]))
            return len(shared) + _PASSAGE_WORTH * (start < passage[1] and end > passage[0])

        start, _ = max(terms.sentences(text), key=merit, default=(0, 0))
        size = 4 * budget
        while True:
            part = "…" * (start > 0) + text[start : start + size] + "…" * (start + size < len(text))
            if tokens(json_text(part)[1:-1]) <= budget:
                return part
            size = size * 9 // 10


def _without_repeats(rows: list[Expressed]) -> list[Expressed]:
    """A row that another names as its successor stays, even if it is a repeat."""
    named = set(map(correction_of, rows))
    seen, kept = set(), []
    for row in rows:
        gist = label(row), *re.findall(r"[^\s.,!]+", row.content.casefold())
        if gist not in seen or key_of(row) in named:
            kept.append(row)
        seen.add(gist)
    return kept
