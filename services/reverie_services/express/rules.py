"""The approved rules that belong in a pack, and why some may be missing."""

from reverie.client.client import Client
from reverie.protocol import subjects, times
from reverie.protocol.errors import ReverieError
from reverie.protocol.events import moment_of
from reverie.protocol.simulation import Express, Expressed
from reverie.protocol.views import Memory
from reverie.protocol.worlds import Rule
from reverie_engine.log import streams
from reverie_engine.log.bus import Bus
from reverie_engine.text import terms

_MOST_RULES = 10
_WORLDS_SECONDS = 5.0


class ApprovedRules:
    def __init__(self, bus: Bus, agent: str, request: Express) -> None:
        self._bus, self._client, self._request = bus, Client(bus, agent), request
        self._rules: list[Rule] = []
        self.degraded: list[str] = []

    async def fetch(self) -> None:
        """Those approved at the read's cut. An agent that never decided has no need of Worlds."""
        bus, agent = self._bus, self._client.agent_id or ""
        try:
            decided = subjects.worlds("decided", agent)
            if await streams.get_message(bus, streams.WORLDS, last_by_subj=decided):
                worlds = Client(bus, agent, _WORLDS_SECONDS, retries=False)
                approved = await worlds.approved_rules("approved", await self._cut())
                self._rules, self.degraded = approved.rules, approved.degraded
        except ReverieError as error:
            self.degraded.append(f"approved rules are missing: {error}")

    async def bearing_on(self, rows: list[Expressed]) -> list[Rule]:
        """Worlds learns of a change some time after recall does, so recall has the last word."""
        rules = _relevant(self._rules, self._client.agent_id, self._request.query, rows)
        if not rules:
            return []
        worded_from = [rule.worded_by or rule.evidence[0] for rule in rules]
        found = await self._client.lookup(worded_from, allow_future=True, include_synthetic=False)
        current = {memory.memory_id: memory for memory in found.memories}
        standing = [
            rule
            for rule, memory_id in zip(rules, worded_from, strict=True)
            if memory_id not in found.known or _still_says(current.get(memory_id), rule)
        ]
        if any(rule not in standing and len(rule.evidence) > 1 for rule in rules):
            self.degraded.append("a rule is left out until Worlds has caught up with its evidence")
        return standing

    async def _cut(self) -> str | None:
        request = self._request
        cuts = [moment_of(cut, "as_of", upper=True) for cut in (request.as_of, request.known_at)]
        if request.tense == "replay" and not request.is_cut():
            cuts.append(moment_of(request.at, "at", upper=True))
        if request.as_of_seq is not None:
            then = await self._client.lookup([], as_of_seq=request.as_of_seq)
            cuts.append(moment_of(request.at, "at") or times.from_datetime(then.view.at))
        cut = min((cut for cut in cuts if cut is not None), default=None)
        return None if cut is None else times.format_time(cut)


def _relevant(
    rules: list[Rule], agent: str | None, query: str | None, rows: list[Expressed]
) -> list[Rule]:
    """Those that share a word with the query other than who they are about, or its best rows."""
    if not query:
        return rules[:_MOST_RULES]
    asked = set(terms.terms_of(query))
    leading = [row for row in rows if not row.standing][:3] + [row for row in rows if row.standing]
    best = {row.memory_id for row in leading if row.agent in (None, agent)}
    merits = [
        len(asked & set(terms.terms_of(rule.statement)[1:])) + len(best & set(rule.evidence))
        for rule in rules
    ]
    ranked = sorted(zip(merits, rules, strict=True), key=lambda pair: -pair[0])
    return [rule for merit, rule in ranked if merit][:_MOST_RULES]


def _still_says(memory: Memory | None, rule: Rule) -> bool:
    """A statement is a sentence of the memory, perhaps after its speaker's name."""
    return (
        memory is not None and rule.statement.removeprefix(f"{memory.source}: ") in memory.content
    )
