"""Rules and observations, as replies."""

from operator import itemgetter
from typing import Any, cast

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
    after = paging.position(request.cursor)
    among = "workspace = ?"
    if request.status in ("approved", "dismissed"):  # each `express` asks, so skip the candidates
        among = "rule_id IN (SELECT rule_id FROM decisions WHERE workspace = ?)"
    query = f"SELECT id, rule_id, status FROM claim_groups WHERE {among} AND status IS NOT NULL"
    rows = pool.database.execute(f"{query} AND +id > ? ORDER BY +id", [workspace, after]).fetchall()
    matching = (
        (row[0], rule)
        for row in rows
        if (rule := rule_at(pool, workspace, row, cut, request.status))
    )
    page, cursor = paging.page(matching, request.limit, max_bytes, itemgetter(0))
    return worlds.RuleList([rule for _, rule in page], cursor)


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
    after = paging.position(request.cursor)
    outcomes = [request.status] * 2 if request.status else ["pooled", "evidence"]
    rows = pool.database.execute(
        "SELECT memory_id, outcome, reason, content, source, conversation, occurred_at, event_id, "
        "seq, stored_at FROM events WHERE workspace = ? AND +outcome IN (?, ?) AND seq > ? "
        "ORDER BY seq LIMIT ?",
        [workspace, *outcomes, after, request.limit + 1],
    )

    found = map(_observation, rows.fetchall())
    page, cursor = paging.page(found, request.limit, max_bytes, lambda one: one.t3_seq)
    return worlds.ObservationList(page, cursor)


def _observation(row: Any) -> worlds.Observation:
    found: Any = worlds.Observation(*row)  # whose times are still numbers
    found.occurred_at = None if found.occurred_at is None else to_datetime(found.occurred_at)
    found.stored_at = to_datetime(found.stored_at)
    return cast(worlds.Observation, found)


def _members(pool: Pool, group: int) -> list[Any]:
    return pool.database.execute(
        "SELECT seq, memory_id, content, source, claim FROM claims JOIN events USING (seq) "
        f"WHERE group_id = ? ORDER BY seq LIMIT {_LISTED}",
        [group],
    ).fetchall()


def _statement(content: str, source: str | None, claim_text: str) -> str:
    """The observation itself; or its one sentence, with its speaker if it says "I"."""
    claim = msgspec.json.decode(claim_text, type=Claim)
    sentence = content[claim.start : claim.end]
    if claim.personal and source:
        return f"{source}: {sentence}"
    said = content[terms.after_speaker(content, source) :].strip()
    return content if sentence == said else sentence
