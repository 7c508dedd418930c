"""Replies as a person reads them."""

from collections.abc import Sequence
from datetime import UTC, tzinfo

from msgspec import Struct, structs

from reverie.protocol import simulation, upkeep, worlds
from reverie.protocol.admin import Agents, Rejections
from reverie.protocol.consolidation import Suggestion, SuggestionList
from reverie.protocol.reads import Changes, GetReply, Hit, Listed, Recalled, Revision, Versions
from reverie.protocol.times import now, to_datetime
from reverie.protocol.views import Memory
from reverie.protocol.writes import Written
from reverie_engine.text.quoting import printable
from reverie_engine.zones import zone_named
from reverie_services.cli.output import note, print_fields, print_table


def print_reply(reply: Struct, request: Struct | None = None) -> None:
    match reply:
        case Recalled():
            named = getattr(request, "timezone", None)
            _print_hits(reply, zone_named(named) if named else reply.view.at.tzinfo)
        case Listed():
            rows = [(m.memory_id, m.occurred_at, _labelled(m)) for m in reply.memories]
            _print_rows(("id", "occurred", "content"), rows, "No memories.")
        case Versions():
            versions = [(v.seq, v.ts, v.ended_at, v.ended_by, _labelled(v)) for v in reply.versions]
            _print_rows(("seq", "from", "until", "ended by", "content"), versions, "No versions.")
        case Changes():
            kinds: dict[str, Sequence[Memory]] = {
                "added": reply.added,
                "revised": reply.revised,
                "forgotten": reply.forgotten,
                "expired": reply.expired,
            }
            changes = [(k, m.memory_id, _changed(m)) for k, own in kinds.items() for m in own]
            _print_rows(("change", "id", "content"), changes, "Nothing changed.")
        case simulation.WanderReply():
            for one in reply.associations:
                print(printable(one.why))
                for memory in one.memories:
                    print(printable(f"  {memory.memory_id}  {memory.content[:300]}"))
            if not reply.associations:
                note(reply.note or "")
        case simulation.DreamReply(mode="nrem"):
            seeds = [(seed.memory_id, seed.occurred_at, seed.content) for seed in reply.seeds]
            _print_rows(("replayed", "occurred", "content"), seeds, "Too few memories to replay.")
            if reply.suggestions:
                print()
                _print_suggestions(reply.suggestions)
        case SuggestionList():
            _print_suggestions(reply.suggestions)
        case simulation.DreamReply():
            scenes = [(scene.outcome, scene.content) for scene in reply.scenes]
            _print_rows(("outcome", "scene"), scenes, "No two memories had a matter in common.")
        case simulation.DreamJournal():
            _print_rows(("dreamed", "mode", "outcome", "scene"), _journal(reply), "No dreams yet.")
        case simulation.Scenario(scenario=None):
            note(
                "No two recent memories are about something that has a category: see `categorize`."
            )
        case simulation.Pack():
            print(reply.text)
        case simulation.Category():
            print(printable(f"{reply.entity}: {reply.category}"))
            evidence = [
                (e.kind, e.category, e.source or e.example, e.trust, e.memory_id, shared)
                for e in reply.evidence
                for shared in [" ".join(e.features)]
            ]
            header = ("evidence", "for", "from", "trust", "memory", "shared")
            _print_rows(header, evidence, "No evidence.")
        case worlds.RuleList() | worlds.Decided():
            rules = reply.rules if isinstance(reply, worlds.RuleList) else [reply.rule]
            listed = [
                (r.rule_id, r.status, r.basis, r.support, len(r.against), r.statement)
                for r in rules
            ]
            columns = ("id", "status", "basis", "for", "against", "statement")
            _print_rows(columns, listed, "No rules yet.")
        case worlds.ObservationList():
            pool = [(o.memory_id, o.status, o.content or o.reason) for o in reply.observations]
            _print_rows(("memory", "status", "content"), pool, "No observations.")
        case Rejections():
            skipped = [(r.seq, r.stored_at, r.agent, r.kind, r.reason) for r in reply.rejected]
            _print_rows(("seq", "stored", "agent", "kind", "reason"), skipped, "None rejected.")
        case Agents():
            width = 2 + bool(reply.names)
            agents = [(a, n, reply.names.get(a))[:width] for a, n in reply.counts.items()]
            _print_rows(("agent", "memories", "name")[:width], agents, "No agents yet.")
        case upkeep.Readers():
            _print_rows(("reader",), [[name] for name in reply.readers], "Shared with nobody.")
        case Written():
            print_fields({"memory_id": reply.memory_id, "seq": reply.seq})
            if reply.similar:
                print()
                print_table(
                    ("similar", "content"), [(m.memory_id, _labelled(m)) for m in reply.similar]
                )
        case GetReply():
            fields = structs.asdict(reply.memory)
            around = [
                (side, *_turn(one, UTC)) for side in ("before", "after") for one in fields.pop(side)
            ]
            print_fields({name: v for name, v in fields.items() if v not in (None, [], {})})
            if around:
                print_table(("", "id", "occurred", "content"), around)
        case _:
            fields = structs.asdict(reply)
            print_fields({name: v for name, v in fields.items() if name not in ("view", "queued")})
    if getattr(request, "dry_run", False):
        note("Dry run: nothing changed.")
    if waiting := getattr(reply, "waiting", 0):
        note(f"{waiting:,} weaker candidates come up as these are decided.")
    if getattr(reply, "pruned", False):
        note("Its earlier versions have been pruned.")
    if getattr(reply, "prunable", 0):
        note("What is prunable goes for good once the agent is idle, or at `reverie prune`.")
    if cursor := getattr(reply, "cursor", None):
        note(f"There is more: --cursor={cursor}")
    for reason in getattr(reply, "degraded", ()):
        note(f"This may be incomplete: {reason}.")


def _print_hits(reply: Recalled, zone: tzinfo | None) -> None:
    rows: list[tuple[object, ...]] = []
    for hit in reply.results:
        rows += [("", *_turn(turn, zone)) for turn in hit.before]
        rows.append((hit.score, hit.memory_id, hit.occurred_at.astimezone(zone), _labelled(hit)))
        rows += [("", *_turn(turn, zone)) for turn in hit.after]
        if hit.explain:
            shares = sorted(hit.explain.items(), key=lambda share: -abs(share[1]))
            text = "  ".join(f"{name} {share:+.3f}" for name, share in shares if share)
            rows.append(("", "", "", f"= {text}"))
    _print_rows(("score", "id", "occurred", "content"), rows, "No memories match.")


def _turn(turn: Memory, zone: tzinfo | None) -> tuple[object, ...]:
    return (
        turn.memory_id,
        turn.occurred_at.astimezone(zone),
        f"  {turn.source or ''}> {turn.content}",
    )


def _print_suggestions(suggestions: list[Suggestion]) -> None:
    rows: list[tuple[object, ...]] = []
    for one in suggestions:
        rows += [
            (one.confidence, "old", one.memory_id, one.content),
            ("", "by", one.by, one.by_content),
        ]
    _print_rows(("confidence", "", "id", "content"), rows, "No suggestions.")
    if rows:
        note("Accept one with `reverie supersede OLD BY`, or dismiss it by adding --undo.")


def _print_rows(header: tuple[str, ...], rows: Sequence[Sequence[object]], empty: str) -> None:
    if rows:
        print_table(header, rows)
    else:
        note(empty)


def _journal(reply: simulation.DreamJournal) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for dream in reply.dreams:
        rows += [(dream.ts, dream.mode, scene.outcome, scene.content) for scene in dream.scenes]
        if not dream.scenes:
            rows.append((dream.ts, dream.mode, None, f"{len(dream.seeds)} memories replayed"))
        for one in dream.suggestions:
            change = f"“{one.content}” ({one.memory_id}) → “{one.by_content}” ({one.by})"
            rows.append((dream.ts, dream.mode, "suggested", change))
    return rows


def _changed(memory: Memory) -> str:
    if isinstance(memory, Revision) and memory.before.content != memory.content:
        return f"{_labelled(memory.before)} → {_labelled(memory)}"
    return _labelled(memory)


def _labelled(memory: Memory) -> str:
    label = "[dreamed] " if memory.dreamed else "[imagined] " if memory.simulated else ""
    if memory.superseded_by:
        label += f"[superseded by {memory.superseded_by}] "
    elif isinstance(memory, Hit) and memory.outdated_by:
        label += "[may be outdated] "
    if memory.occurred_at > max(memory.ts, to_datetime(now())) and not label:
        label = "[upcoming] "
    if isinstance(memory, Hit) and memory.agent:
        label = f"[{memory.agent}] {label}"
    repeats = f" (×{memory.repeats})" if isinstance(memory, Hit) and memory.repeats > 1 else ""
    return label + memory.content + repeats
