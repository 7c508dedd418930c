"""Rules and observations, as replies."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from reverie.protocol import paging, worlds
from reverie.protocol.events import moment_of
from reverie.protocol.times import NEVER, to_datetime
from reverie_engine.text import terms
from reverie_services.worlds.claims import Claim
from reverie_services.worlds.pool import Pool

_LISTED = 200  # of a rule's evidence, and of what speaks against it
_WORDINGS = 32


def rules(pool: Pool, workspace: str, request: worlds.Rules, max_bytes: int) -> worlds.RuleList:
    cut = moment_of(request.as_of, "as_of", upper=True)
    after = paging.cursor_numbers(request.cursor, 1)[0] if request.cursor else 0
    among = "workspace = ?"
    if request.status in ("approved", "dismissed"):  # each `express` asks, so skip the candidates
        among = "rule_id IN (SELECT rule_id FROM decisions WHERE workspace = ?)"
    query = f"SELECT id, rule_id, status FROM gatherings WHERE {among} AND status IS NOT NULL"
    rows = pool.database.execute(f"{query} AND +id > ? ORDER BY +id", [workspace, after]).fetchall()
    matching = (
        (row[0], rule)
        for row in rows
        if (rule := rule_at(pool, workspace, row, cut, request.status))
    )
    page, cursor = _paged(matching, request.limit, max_bytes)
    return worlds.RuleList(page, cursor)


def rule_at(
    pool: Pool, workspace: str, row: Any, cut: int | None = None, wanted: str | None = None
) -> worlds.Rule | None:
    """The group as a rule, with the last decision by the cut; None if it is not as wanted."""
    group, rule_id, status = row
    decision = pool.database.execute(
        "SELECT status, stored_at FROM decisions WHERE rule_id = ? AND workspace = ? "
        "AND stored_at <= ? ORDER BY seq DESC",
        [rule_id, workspace, NEVER if cut is None else cut],
    ).fetchone()
    status = decision[0] if decision else status
    if status == "decided" or wanted not in (None, status):
        return None
    members = _members(pool, group)
    with pool.database:  # this may store vectors
        central = pool.groups.central([member[0] for member in members[:_WORDINGS]])
    members.insert(0, members.pop(central))
    against = [one for other in pool.groups.opponents(group) for one in _members(pool, other)]
    return worlds.Rule(
        rule_id,
        _statement(*members[0][2:]),
        status,
        evidence=list(dict.fromkeys(member[1] for member in members)),
        against=list(dict.fromkeys(member[1] for member in against[:_LISTED])),
        support=pool.groups.support(group),
        decided_at=to_datetime(decision[1]) if decision else None,
    )


def observations(
    pool: Pool, workspace: str, request: worlds.Observations, max_bytes: int
) -> worlds.ObservationList:
    after = paging.cursor_numbers(request.cursor, 1)[0] if request.cursor else 0
    outcomes = [request.status] * 2 if request.status else ["pooled", "evidence"]
    rows = pool.database.execute(
        "SELECT memory_id, outcome, reason, content, source, conversation, occurred_at, event_id, "
        "seq, stored_at FROM events WHERE workspace = ? AND +outcome IN (?, ?) AND seq > ? "
        "ORDER BY seq LIMIT ?",
        [workspace, *outcomes, after, request.limit + 1],
    )

    def described(row: Any) -> worlds.Observation:
        found = worlds.Observation(*row)
        found.occurred_at = None if row[6] is None else to_datetime(row[6])
        found.stored_at = to_datetime(row[9])
        return found

    page, cursor = _paged(
        ((row[8], described(row)) for row in rows.fetchall()), request.limit, max_bytes
    )
    return worlds.ObservationList(page, cursor)


def _members(pool: Pool, group: int) -> list[Any]:
    return pool.database.execute(
        "SELECT seq, memory_id, content, source, claim FROM claims JOIN events USING (seq) "
        f"WHERE gathering = ? ORDER BY seq LIMIT {_LISTED}",
        [group],
    ).fetchall()


def _statement(content: str, source: str | None, claim_text: str) -> str:
    """The observation itself; or its one sentence, with its speaker if it says "I"."""
    claim = msgspec.json.decode(claim_text, type=Claim)
    sentence = content[claim.start : claim.end]
    if claim.personal and source:
        return f"{source}: {sentence}"
    return (
        content if sentence == content[terms.after_speaker(content, source) :].strip() else sentence
    )


def _paged(
    rows: Iterator[tuple[int, Any]], limit: int, max_bytes: int
) -> tuple[list[Any], str | None]:
    found = [*islice(rows, limit + 1)]
    page = paging.fitting(found[:limit], max_bytes)
    return [row for _, row in page], str(page[-1][0]) if len(page) < len(found) else None
