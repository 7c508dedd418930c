"""Answers `express`: finds or checks the rows, picks the rules, and has the pack written."""

import asyncio
from datetime import datetime, timedelta
from itertools import zip_longest
from typing import Any

from msgspec import Struct

from reverie.client.client import Client
from reverie.protocol import times
from reverie.protocol.events import moment_of
from reverie.protocol.reads import Hit
from reverie.protocol.searching import Span
from reverie.protocol.simulation import Candidate, Express, Expressed, Pack
from reverie.protocol.verbs import Verbs
from reverie.protocol.views import MAX_K, Memory, Viewpoint, view_fields
from reverie_engine.log.bus import Bus
from reverie_engine.ranking.placing import placed
from reverie_engine.reading.views import zone_of
from reverie_engine.serving.server import Server
from reverie_engine.text.probes import SHORT_CHARACTERS
from reverie_services.express.pack import Key, PackWriter, correction_of, key_of, label
from reverie_services.express.rules import ApprovedRules

_TOKENS_A_ROW = 55
_TASK_SHARE, _CLOSE = 0.7, 0.5  # a task gets this share of the rows, and any hit as similar as that
_CLOCK_SKEW = timedelta(seconds=5)  # between this machine and the server


class _Found(Struct):
    rows: list[Expressed]  # best first
    view: Viewpoint
    degraded: list[str] = []
    passages: dict[Key, Span] = {}
    identity: str | None = None


async def express(bus: Bus, agent: str, request: Express) -> Pack:
    client, view = Client(bus, agent), _view_for(request)
    rules = ApprovedRules(bus, agent, request)
    asking = asyncio.create_task(rules.fetch())
    try:
        found = await _rows(client, request, view)
        await asking
    finally:
        asking.cancel()
    # A clock that is set ahead does not make a plan a thing that has happened.
    now = min(found.view.at, _latest_now())
    writer = PackWriter(agent, request, found.view, now, zone_of(request))
    if found.identity:
        writer.add_identity(found.identity)
    for rule in await rules.bearing_on(found.rows):
        writer.add_rule(rule)
    rows = [row for row in found.rows if request.tense != "fact" or label(row) is None]
    if request.allow_future is False:
        rows = [row for row in rows if label(row) or (row.occurred_at or now) <= now]
    writer.add_rows(_corrections_first(rows), found.passages)
    pack = writer.finish()
    pack.degraded = found.degraded + rules.degraded
    return pack


def _latest_now() -> datetime:
    return times.to_datetime(times.now()) + _CLOCK_SKEW


def _view_for(request: Express) -> dict[str, Any]:
    view = view_fields(request)
    if request.tense == "fact":
        view["include_synthetic"] = False
    elif request.tense == "sim":
        view["include_synthetic"] = request.include_synthetic is not False
    elif not request.is_cut():
        view["as_of"] = request.at
    return view


async def _rows(client: Client, request: Express, view: dict[str, Any]) -> _Found:
    """The candidates, else the query's hits, else a profile."""
    count = min(max(10, request.max_tokens // _TOKENS_A_ROW), MAX_K)
    if request.candidates:
        return await _checked(client, request, view)
    if request.query:
        return await _relevant(client, request, count, view)
    profile = await client.profile(limit=min(count * 3 // 2, MAX_K), **view)  # its rows are short
    found = _Found([], profile.view, identity=profile.identity)
    for one in profile.rows:
        found.rows.append(_from_memory(one.memory, 0))
        found.passages[key_of(found.rows[-1])] = one.span
        if one.standing:
            _mark_standing(found.rows[-1], one.span)
    return found


async def _relevant(client: Client, request: Express, count: int, view: dict[str, Any]) -> _Found:
    """A task's standing preferences take the places of its weaker hits."""
    query, floor = request.query or "", request.min_similarity
    options: dict[str, Any] = {"also": request.also, "rerank": request.rerank} | view
    reply = await client.relevant(query, count, min_similarity=floor, **options)
    found = _Found([], reply.found.view, reply.found.degraded)
    standing, hits = [_from_memory(hit, hit.score) for hit, _ in reply.standing], list[Expressed]()
    for row, (_, span) in zip(standing, reply.standing, strict=True):
        _mark_standing(row, span)
    shown, room = set(map(key_of, standing)), round(count * _TASK_SHARE) - len(standing)
    for hit, passage in zip(reply.found, reply.passages, strict=True):
        row = _from_memory(hit, hit.score)
        fits = not standing or len(hits) < room or (hit.similarity or 0) >= _CLOSE
        if fits and (passage or key_of(row) not in shown):  # another part of a long one may match
            hits.append(row)
        if passage:
            found.passages[key_of(row)] = passage
    # They take turns, so that a small budget has some of both.
    found.rows = [row for pair in zip_longest(hits, standing) for row in pair if row]
    return found


def _mark_standing(row: Expressed, span: Span) -> None:
    """Of a long memory, it keeps the sentence that states the preference."""
    row.standing, (start, end) = True, span
    if len(row.content) > SHORT_CHARACTERS or end < len(row.content):
        row.content = "…" * (start > 0) + row.content[start:end] + "…" * (end < len(row.content))


def _corrections_first(rows: list[Expressed]) -> list[Expressed]:
    """The same rows, with each successor ahead of what it supersedes."""
    place_of = {key_of(row): place for place, row in enumerate(rows) if row.memory_id}
    named = enumerate(map(correction_of, rows))
    above = {place: place_of[name] for place, name in named if name in place_of}
    return [rows[place] for place in placed(range(len(rows)), above, {})]


async def _checked(client: Client, request: Express, view: dict[str, Any]) -> _Found:
    """Where the store knows a candidate, its word counts: the caller's copy may be stale."""
    own = [one for one in request.candidates if one.agent in (None, client.agent_id)]
    ids = [candidate.memory_id for candidate in own if candidate.memory_id]
    found = await client.lookup(ids, **view)
    stored, known = {memory.memory_id: memory for memory in found.memories}, set(found.known)
    rows = []
    for candidate in sorted(request.candidates, key=lambda one: -one.score):
        ours = candidate.agent in (None, client.agent_id)  # another's id may be one of ours too
        if ours and candidate.memory_id in stored:
            row = _from_memory(stored[candidate.memory_id], candidate.score)
            row.simulated |= candidate.simulated
            row.dreamed |= candidate.dreamed
            row.outdated_by = candidate.outdated_by if candidate.outdated_by in stored else None
            rows.append(row)
        elif not ours or candidate.memory_id not in known:
            row = _from_candidate(candidate)
            row.agent = None if ours else candidate.agent
            happened = not label(row) and (row.occurred_at or found.view.at) <= found.view.at
            if request.tense != "replay" or happened:
                rows.append(row)
    rows += [_from_memory(stored[name], 0) for name in stored if name not in ids]  # successors
    cut_short = ["some candidates were left out, as they do not fit one NATS message"]
    return _Found(rows, found.view, cut_short if found.truncated else [])


def _from_memory(memory: Memory, score: float) -> Expressed:
    flags = memory.simulated, memory.dreamed
    # What a fast clock recorded has happened, though its date is unknown.
    misdated = _latest_now() < memory.occurred_at <= memory.ts
    occurred_at = None if misdated else memory.occurred_at
    row = Expressed(memory.memory_id, memory.content, memory.source, occurred_at, *flags, score)
    row.superseded_by = memory.superseded_by
    if isinstance(memory, Hit):
        row.outdated_by, row.agent = memory.outdated_by, memory.agent
    return row


def _from_candidate(one: Candidate) -> Expressed:
    moment = moment_of(one.occurred_at, "occurred_at") or moment_of(one.ts, "ts")
    occurred_at = None if moment is None else times.to_datetime(moment)
    simulated = one.simulated or bool(one.derived_from)
    dreamed = one.dreamed or one.outcome is not None
    return Expressed(
        one.memory_id, one.content, one.source, occurred_at, simulated, dreamed, one.score
    )


async def run(bus: Bus) -> None:
    async with Server(bus, "express") as server:
        await server.serve(Verbs.express, lambda agent, request: express(bus, agent, request))
        await server.report()
        await asyncio.Event().wait()
