"""A workspace's rules: its groups of claims, and those that a language model worded."""

from collections.abc import Iterator
from typing import Any

import msgspec

from reverie.protocol.ids import derived_id
from reverie.protocol.times import NEVER, to_datetime
from reverie.protocol.worlds import Rule
from reverie_engine.text import terms
from reverie_services.worlds.claim_groups import SUPPORT
from reverie_services.worlds.claims import Claim
from reverie_services.worlds.pool import IN_POOL, Pool

QUEUE = 15  # candidates that wait for a person. Instructions take the places that are left
_LISTED = 200  # of a rule's evidence, and of what speaks against it
_WORDINGS = 32
_AFTER_GROUPS = 2**48  # where worded rules are, in the order of paging


class Member(msgspec.Struct):
    seq: int
    memory_id: str
    content: str
    source: str | None
    stored_at: int
    occurred_at: int
    claim: str


class Rules:
    """With the last decision on each by the cut. Each rule comes with its place in the order."""

    def __init__(self, pool: Pool, workspace: str, cut: int | None = None) -> None:
        self._pool, self._workspace, self._cut = pool, workspace, NEVER if cut is None else cut
        self._run = pool.database.execute

    def decided(self) -> dict[int, Rule]:
        """Each `express` asks, so this looks at no candidate."""
        among = "rule_id IN (SELECT rule_id FROM decisions WHERE workspace = ?)"
        found = dict(self._groups(among)) | dict(self._worded(only_decided=True))
        return {place: rule for place, rule in found.items() if rule.decided_at}

    def established(self) -> dict[int, Rule]:
        """All but the instructions. What a decided or worded rule says is not proposed again."""
        groups = dict(self._groups("workspace = ? AND status != 'instruction'"))
        worded = dict(self._worded(only_decided=False))
        found: dict[int, Rule] = {}
        ranked = [*(groups | worded).items()]
        ranked.sort(key=lambda one: (not one[1].decided_at, not one[1].worded_by, -one[0]))
        cited, worded_from = set[str](), set[str]()
        for place, rule in ranked:
            taken = cited if rule.worded_by else worded_from
            if rule.decided_at or not (taken.issuperset(rule.evidence) or _repeats(rule, found)):
                found[place] = rule
                cited.update(rule.evidence)
                worded_from.update(rule.evidence if rule.worded_by else ())
        return found

    def instructions(self, most: int) -> tuple[dict[int, Rule], int]:
        """The strongest, and how many there are in all."""
        among = "workspace = ? AND status = 'instruction'"
        query = f"SELECT count(*) FROM claim_groups WHERE {among}"
        (count,) = self._run(query, [self._workspace]).fetchone()
        return dict(self._groups(among, f"ORDER BY strength DESC, id LIMIT {most}")), count

    def find(self, rule_id: str) -> tuple[int | None, Rule] | None:
        """The rule, with its group if it is one."""
        for group, rule in self._groups("+workspace = ? AND rule_id = ?", "", rule_id):
            return group, rule
        worded = self._worded(only_decided=False)
        return next(((None, rule) for _, rule in worded if rule.rule_id == rule_id), None)

    def _groups(self, among: str, order: str = "", *values: str) -> Iterator[tuple[int, Rule]]:
        query = f"SELECT id, rule_id, status FROM claim_groups WHERE {among} AND status IS NOT NULL"
        for row in self._run(f"{query} {order}", [self._workspace, *values]).fetchall():
            if rule := self._of_group(*row):
                yield row[0], rule

    def _of_group(self, group: int, rule_id: str, status: str) -> Rule | None:
        groups, (decision, decided_at) = self._pool.groups, self._decision(rule_id)
        if status == "decided" and not decision:  # not yet, at the cut
            status = "candidate"
        members = self._members(group)
        against = [one for other in groups.opponents(group) for one in self._members(other)]
        latest = max(member.occurred_at for member in members)
        later = [one for one in against if one.occurred_at >= latest and one.stored_at <= self._cut]
        if decision == "approved" and any(one.stored_at > decided_at for one in later):
            decision = "contested"
        if status == "instruction":
            status = "contested" if later else "candidate"
        # A rule keeps a wording that the person who decided could see.
        known = sum(member.stored_at <= decided_at for member in members) or len(members)
        wordings = members[: min(known, _WORDINGS)]
        with self._pool.database:  # this may store vectors
            central = groups.central([member.seq for member in wordings])
        claims = [msgspec.json.decode(member.claim, type=Claim) for member in wordings]
        support = groups.support(group)
        if support < SUPPORT or not claims[central].instructs:  # the plainest, if one instructs
            instructing = (index for index, claim in enumerate(claims) if claim.instructs)
            central = max(instructing, key=lambda n: claims[n].standing or 0, default=central)
        members.insert(0, members.pop(central))
        shown: Any = decision or status
        return Rule(
            rule_id,
            _statement(members[0], claims[central]),
            shown,
            evidence=list(dict.fromkeys(member.memory_id for member in members)),
            against=list(dict.fromkeys(member.memory_id for member in against[:_LISTED])),
            support=support,
            decided_at=to_datetime(decided_at) if decision else None,
            basis="instruction"
            if support < SUPPORT and claims[central].instructs
            else "repetition",
        )

    def _worded(self, *, only_decided: bool) -> Iterator[tuple[int, Rule]]:
        """A wording may quote its evidence, so it holds only while all of that does."""
        wordings = self._run(
            "SELECT seq, memory_id, content FROM events "
            "WHERE seq IN (SELECT seq FROM worded WHERE workspace = ?)",
            [self._workspace],
        )
        for seq, memory_id, statement in wordings.fetchall():
            rule_id = derived_id(f"worded/{self._workspace}/{memory_id}/{statement}")
            decision, decided_at = self._decision(rule_id)
            if only_decided and not decision:
                continue
            evidence = self._run(
                "SELECT memory_id, (SELECT coalesce(conversation, occurred_at / 86400000000) "
                "FROM events WHERE workspace = worded.workspace AND memory_id = worded.memory_id "
                f"AND {IN_POOL}) FROM worded WHERE workspace = ? AND seq = ?",
                [self._workspace, seq],
            ).fetchall()
            occasions = {occasion for _, occasion in evidence}
            if None not in occasions:
                status: Any = decision or "candidate"
                rule = Rule(rule_id, statement, status, [name for name, _ in evidence], [], 0, None)
                rule.support, rule.worded_by = len(occasions), memory_id
                rule.decided_at = to_datetime(decided_at) if decision else None
                rule.basis = "repetition" if rule.support > 1 else "instruction"
                yield _AFTER_GROUPS + seq, rule

    def _decision(self, rule_id: str) -> tuple[str | None, int]:
        query = (
            "SELECT status, stored_at FROM decisions WHERE rule_id = ? AND workspace = ? "
            "AND stored_at <= ? ORDER BY seq DESC"
        )
        found = self._run(query, [rule_id, self._workspace, self._cut]).fetchone()
        return found or (None, 0)

    def _members(self, group: int) -> list[Member]:
        query = (
            "SELECT seq, memory_id, content, source, stored_at, occurred_at, claim FROM claims "
            f"JOIN events USING (seq) WHERE group_id = ? ORDER BY seq LIMIT {_LISTED}"
        )
        return [Member(*row) for row in self._run(query, [group])]


def _repeats(rule: Rule, others: dict[int, Rule]) -> bool:
    """Whether a wording only adds evidence to a rule that is decided."""
    decided = (other for other in others.values() if other.decided_at)
    evidence = set(rule.evidence)
    return bool(rule.worded_by) and any(evidence > set(other.evidence) for other in decided)


def _statement(member: Member, claim: Claim) -> str:
    """The observation itself; or the part that states it, with its speaker if it says "I"."""
    content, source = member.content, member.source
    part = content[slice(*claim.said or (claim.start, claim.end))].strip()
    if claim.personal and source:
        return f"{source}: {part}"
    return content if part == content[terms.after_speaker(content, source) :].strip() else part
