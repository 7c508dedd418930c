"""Answers `express`: finds or checks the rows, picks the rules, and has the pack written."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Any

from reverie import terms, times
from reverie.api import requests
from reverie.api.client import Client
from reverie.api.replies import Memory, Viewpoint
from reverie.api.server import Server
from reverie.api.simulation import Candidate, Express, Expressed, Pack
from reverie.api.verbs import Verbs
from reverie.api.worlds import Rule
from reverie.errors import ReverieError
from reverie.events import moment_of
from reverie.log.bus import Bus
from reverie_services.express.pack import Writer, label

_TOKENS_A_ROW = 40
_MOST_RULES = 10
_WORLDS_SECONDS = 0.5
_CLOCK_SKEW = timedelta(seconds=5)  # between this machine and the server


async def express(bus: Bus, agent: str, request: Express) -> Pack:
    client, view = Client(bus, agent), _view_for(request)
    asking = asyncio.create_task(_approved(bus, agent, request))
    try:
        rows, viewpoint = await _rows(client, request, view)
        rules = await asking
    finally:
        asking.cancel()
    writer = Writer(request.tense, request.max_tokens, viewpoint, request.query or "")
    for rule in await _standing(client, _relevant(rules, request.query, rows)):
        writer.add_rule(rule)
    # A clock that is set ahead does not make a plan a fact.
    now = min(viewpoint.at, times.to_datetime(times.now()) + _CLOCK_SKEW)
    for row in rows:
        kind = label(row, now)
        if kind is None or request.tense != "fact":
            writer.add(row, kind)
    return writer.finish()


def _view_for(request: Express) -> dict[str, Any]:
    view = requests.view_of(request)
    if request.tense == "fact":
        view |= {"include_synthetic": False, "allow_future": False}
    elif request.tense == "sim":
        view["allow_future"] = True
    elif not request.is_cut():
        view["as_of"] = request.at
    return view


async def _rows(
    client: Client, request: Express, view: dict[str, Any]
) -> tuple[list[Expressed], Viewpoint]:
    """Best first: the candidates, else the query's hits, else the newest memories."""
    count = min(max(10, request.max_tokens // _TOKENS_A_ROW), requests.MAX_K)
    if request.candidates:
        return await _checked(client, request, view)
    if request.query:
        hits = await client.recall(
            request.query, count, min_similarity=request.min_similarity, **view
        )
        return [_from_memory(hit, hit.score) for hit in hits], hits.view
    newest = await client.list(count, **view)
    return [_from_memory(memory, 0) for memory in newest.memories], newest.view


async def _checked(
    client: Client, request: Express, view: dict[str, Any]
) -> tuple[list[Expressed], Viewpoint]:
    """Where the store knows a candidate, its word counts: the caller's copy may be stale."""
    ids = [candidate.memory_id for candidate in request.candidates if candidate.memory_id]
    found = await client.lookup(ids, **view)
    stored, known = {memory.memory_id: memory for memory in found.memories}, set(found.known)
    rows = []
    for candidate in sorted(request.candidates, key=lambda one: -one.score):
        if candidate.memory_id in stored:
            row = _from_memory(stored[candidate.memory_id], candidate.score)
            row.simulated |= candidate.simulated
            row.dreamed |= candidate.dreamed
            rows.append(row)
        elif candidate.memory_id not in known:
            row = _from_candidate(candidate)
            if request.tense != "replay" or label(row, found.view.at) is None:
                rows.append(row)
    return rows, found.view


def _from_memory(memory: Memory, score: float) -> Expressed:
    flags = memory.simulated, memory.dreamed
    return Expressed(
        memory.memory_id, memory.content, memory.source, memory.occurred_at, *flags, score
    )


def _from_candidate(one: Candidate) -> Expressed:
    moment = moment_of(one.occurred_at, "occurred_at") or moment_of(one.ts, "ts")
    occurred_at = None if moment is None else times.to_datetime(moment)
    simulated = one.simulated or bool(one.derived_from)
    dreamed = one.dreamed or one.outcome is not None
    return Expressed(
        one.memory_id, one.content, one.source, occurred_at, simulated, dreamed, one.score
    )


async def _approved(bus: Bus, agent: str, request: Express) -> list[Rule]:
    """The rules that were approved at the read's cut; none if Worlds is away."""
    cuts = [moment_of(cut, "as_of", upper=True) for cut in (request.as_of, request.known_at)]
    if request.tense == "replay" and not request.is_cut():
        cuts.append(moment_of(request.at, "at", upper=True))
    with suppress(ReverieError):
        if request.as_of_seq is not None:
            stats = await Client(bus, agent).lookup([], as_of_seq=request.as_of_seq)
            cuts.append(moment_of(request.at, "at") or times.from_datetime(stats.view.at))
        cut = min((cut for cut in cuts if cut is not None), default=None)
        worlds = Client(bus, agent, _WORLDS_SECONDS, retries=False)
        as_of = None if cut is None else times.format_time(cut)
        return (await worlds.rules("approved", as_of)).rules
    return []


def _relevant(rules: list[Rule], query: str | None, rows: list[Expressed]) -> list[Rule]:
    """Those that share a word with the query other than who they are about, or its best rows."""
    if not query:
        return rules[:_MOST_RULES]
    asked, best = set(terms.terms_of(query)), {row.memory_id for row in rows[:3]}
    merits = [
        len(asked & set(terms.terms_of(rule.statement)[1:])) + len(best & set(rule.evidence))
        for rule in rules
    ]
    ranked = sorted(zip(merits, rules, strict=True), key=lambda pair: -pair[0])
    return [rule for merit, rule in ranked if merit][:_MOST_RULES]


async def _standing(client: Client, rules: list[Rule]) -> list[Rule]:
    """Worlds learns of a forget a moment after recall does, so recall has the last word."""
    if not rules:
        return []
    worded_from = [rule.evidence[0] for rule in rules]
    found = await client.lookup(worded_from, allow_future=True, include_synthetic=False)
    ended = set(found.known) - {memory.memory_id for memory in found.memories}
    return [rule for rule in rules if rule.evidence[0] not in ended]


async def run(bus: Bus) -> None:
    async with Server(bus, "express") as server:
        await server.serve(Verbs.express, lambda agent, request: express(bus, agent, request))
        await server.report()
        await asyncio.Event().wait()
