"""Claims that agree form a group, and a group with enough independent support becomes a rule.

A claim joins the first group whose founding members it supports, and opposes those that it
contradicts. One that states a standing preference may also join by its meaning alone, and if it is
an instruction, it needs no support. A rule's id, once it is promoted, never changes.
"""

import math
import sqlite3
from collections.abc import Callable

import msgspec
import numpy as np

from reverie.protocol.ids import code_of, derived_id
from reverie_engine.embedding.vectors import unit
from reverie_engine.hrm.columns import Array
from reverie_engine.text import retractions, terms
from reverie_services.worlds.claims import Claim, Relation, keys_of, may_reword, relation
from reverie_services.worlds.events import Citation, Promoted

SUPPORT = 3  # independent observations for a candidate, and as many again for each contradiction
# Claims whose topics differ by a word must also be this close in meaning.
_NOMINATION = 0.7
_COMPARED = 8  # a newcomer must agree with a group's first members, so likeness cannot chain
_NEIGHBOURS = 24
_REWORDING = 0.5  # the least cosine of two standing claims in other words
_LATEST_STANDING = 100  # which a new one is compared with
_INSTRUCTION_ODDS = -0.3

_decode_claim = msgspec.json.Decoder(Claim).decode
# A version that a rollback restores has a new place in the log, but the same first `ts`.
_VERSION = "coalesce('@' || first_ts, CAST(log_seq AS TEXT), event_id)"


class _Alike(msgspec.Struct):
    group: int
    seq: int
    cosine: float


class ClaimGroups:
    """`vector_of` gives an observation's vector by its sequence, or None if it cannot be had.

    It `rewords` only with a model whose cosines are known: to some, any two texts are 0.7 alike.
    """

    def __init__(
        self,
        database: sqlite3.Connection,
        vector_of: Callable[[int], Array | None],
        *,
        rewords: bool,
    ) -> None:
        self._run = database.execute
        self._many = database.executemany
        self._vector_of, self._rewords = vector_of, rewords

    def add(self, workspace: str, seq: int, occasion: str, claim: Claim) -> None:
        salt, (whole, shorter) = code_of(workspace), keys_of(claim)
        keys = [(whole ^ salt, True), *((key ^ salt, False) for key in shorter)]
        home, opponents = None, []
        for group in self._near(keys):
            found = self._relation(group, seq, claim)
            if found is Relation.CONTRADICTS:
                opponents.append(group)
            elif found is Relation.SUPPORTS and home is None:
                home = group
        alike = self._alike(workspace, seq) if claim.standing is not None or claim.retracts else []
        taken_back = self._taken_back(seq, [one for one in alike if one.group != home])
        opponents = list(dict.fromkeys(opponents + taken_back))
        reworded = home is None and claim.standing is not None
        if reworded and self._rewords and not taken_back:
            home = self._reworded(claim, [one for one in alike if one.group not in opponents])
        alone = home is None
        if home is None:
            home = self._run(
                "INSERT INTO claim_groups (workspace) VALUES (?)", [workspace]
            ).lastrowid
            assert home is not None
        self._many("INSERT OR IGNORE INTO keys VALUES (?, ?, ?)", [(*key, home) for key in keys])
        text = msgspec.json.encode(claim).decode()
        row = [home, seq, claim.start, occasion, text, reworded and not alone]
        self._run("INSERT INTO claims VALUES (?, ?, ?, ?, ?, ?)", row)
        if claim.standing is not None:
            self._run(
                "INSERT INTO standing VALUES (?, ?, ?, ?)", [seq, workspace, home, claim.start]
            )
        pairs = [pair for other in opponents for pair in ((home, other), (other, home))]
        self._many("INSERT OR IGNORE INTO opposed VALUES (?, ?)", pairs)
        adopted = self._adopt_rule(home, seq, claim.start)
        for group in ([] if alone and not (adopted or claim.instructs) else [home]) + opponents:
            self._assess(group, newcomer=seq if group == home else None)

    def withdraw(self, seq: int) -> None:
        homes = self._run("DELETE FROM claims WHERE seq = ? RETURNING group_id", [seq]).fetchall()
        self._run("DELETE FROM standing WHERE seq = ?", [seq])
        for (group,) in set(homes):
            opponents = self.opponents(group)
            if not self._run("SELECT 1 FROM claims WHERE group_id = ?", [group]).fetchone():
                self._run("DELETE FROM keys WHERE group_id = ?", [group])
                self._run("DELETE FROM claim_groups WHERE id = ?", [group])
                for other in opponents:
                    pairs = [(group, other), (other, group)]
                    self._many("DELETE FROM opposed WHERE one = ? AND other = ?", pairs)
            for affected in (group, *opponents):
                self._assess(affected)

    def opponents(self, group: int) -> list[int]:
        return [other for (other,) in self._run("SELECT other FROM opposed WHERE one = ?", [group])]

    def support(self, group: int, most: int = -1) -> int:
        query = (
            "SELECT count(*) FROM (SELECT DISTINCT occasion FROM claims WHERE group_id = ? LIMIT ?)"
        )
        return int(self._run(query, [group, most]).fetchone()[0])

    def promote(self, group: int, workspace: str, rule_id: str) -> None:
        """Queues the event that fixes the rule's id, unless there is one."""
        if self._run("SELECT 1 FROM promotions WHERE rule_id = ?", [rule_id]).fetchone():
            return
        event = msgspec.json.encode(Promoted(rule_id, self._citations(group))).decode()
        self._run("INSERT INTO promotions VALUES (?, ?, ?, 0)", [rule_id, workspace, event])

    def central(self, sequences: list[int]) -> int:
        """The index of the observation whose vector is closest to the rest."""
        vectors = [self._vector_of(seq) for seq in sequences]
        size = max((len(vector) for vector in vectors if vector is not None), default=0)
        known = [
            i for i, vector in enumerate(vectors) if vector is not None and len(vector) == size
        ]
        if not known:
            return 0
        matrix = np.array([vectors[index] for index in known])
        return known[int(np.argmax((matrix @ unit(matrix.sum(axis=0))).round(5)))]

    def _near(self, keys: list[tuple[int, bool]]) -> list[int]:
        """Groups with the same topics, or one more, or one fewer."""
        (whole, _), *shorter = keys
        marks = ",".join("?" * len(shorter))
        query = (
            "SELECT group_id FROM (SELECT group_id FROM keys WHERE key = ? ORDER BY whole DESC "
            f"LIMIT {_NEIGHBOURS}) UNION ALL SELECT group_id FROM keys "
            f"WHERE whole AND key IN ({marks}) "
            f"LIMIT {2 * _NEIGHBOURS}"
        )
        found = self._run(query, [whole, *(key for key, _ in shorter)])
        return list(dict.fromkeys(group for (group,) in found))

    def _relation(self, group: int, seq: int, claim: Claim) -> Relation:
        query = f"SELECT seq, claim, reworded FROM claims WHERE group_id = ? LIMIT {_COMPARED}"
        members, found = [], []
        for own, text, reworded in self._run(query, [group]):
            member = _decode_claim(text)
            members.append((own, member))
            verdict = relation(claim, member)
            if verdict is not Relation.UNRELATED or not reworded:
                found.append(verdict)
        if Relation.CONTRADICTS in found and Relation.SUPPORTS not in found:
            verdict = Relation.CONTRADICTS
        elif set(found) == {Relation.SUPPORTS}:
            verdict = Relation.SUPPORTS
        else:
            return Relation.UNRELATED
        if any(set(member.topics) == set(claim.topics) for _, member in members):
            return verdict
        mine, theirs = self._vector_of(seq), self._vector_of(members[0][0])
        if mine is None or theirs is None or mine.shape != theirs.shape:
            return Relation.UNRELATED
        return verdict if mine @ theirs >= _NOMINATION else Relation.UNRELATED

    def _alike(self, workspace: str, seq: int) -> list[_Alike]:
        """The standing claims that are closest to an observation, the closest first."""
        mine = self._vector_of(seq)
        query = (
            "SELECT group_id, seq, vector FROM standing JOIN events USING (seq) "
            f"WHERE standing.workspace = ? ORDER BY seq DESC LIMIT {_LATEST_STANDING}"
        )
        if mine is None:
            return []
        rows = [row for row in self._run(query, [workspace]) if len(row[2] or b"") == len(mine)]
        if not rows:
            return []
        codes = np.frombuffer(b"".join(vector for *_, vector in rows), np.int8)
        matrix = codes.reshape(len(rows), -1).astype(np.float32)
        cosines = matrix @ mine / np.sqrt(np.einsum("ij,ij->i", matrix, matrix) + 1e-9)
        closest = np.argsort(-cosines)[:_COMPARED]
        return [_Alike(rows[n][0], rows[n][1], cosines[n]) for n in closest if rows[n][1] != seq]

    def _taken_back(self, seq: int, alike: list[_Alike]) -> list[int]:
        close = [one for one in alike if one.cosine >= retractions.LEAST_COSINE]
        if not close:
            return []
        source, said = self._said(seq)
        earlier = ((one.group, *self._said(one.seq)) for one in close)
        return [
            group
            for group, speaker, text in earlier
            if speaker == source and retractions.takes_back(said, text)
        ]

    def _said(self, seq: int) -> tuple[str | None, str]:
        query = "SELECT source, content FROM events WHERE seq = ?"
        source, content = self._run(query, [seq]).fetchone()
        return source, content[terms.after_speaker(content, source) :]

    def _reworded(self, claim: Claim, alike: list[_Alike]) -> int | None:
        """The group of the closest standing claim that this one may be another wording of."""
        for group in dict.fromkeys(one.group for one in alike if one.cosine >= _REWORDING):
            query = f"SELECT claim FROM claims WHERE group_id = ? LIMIT {_COMPARED}"
            members = (_decode_claim(text) for (text,) in self._run(query, [group]))
            if all(may_reword(claim, member) for member in members):
                return group
        return None

    def _adopt_rule(self, group: int, seq: int, start: int) -> bool:
        """On a rebuild, a sentence that a promotion cited brings that rule's id with it."""
        rule = self._run(
            "SELECT rule_id FROM events JOIN citations USING (workspace, memory_id) "
            f"WHERE seq = ? AND start = ? AND version IN ({_VERSION}, CAST(log_seq AS TEXT)) "
            "AND NOT EXISTS (SELECT 1 FROM claim_groups WHERE rule_id = citations.rule_id)",
            [seq, start],
        ).fetchone()
        if rule:
            # An id that only an instruction gave it has never been promoted, and gives way.
            self._run(
                "UPDATE claim_groups SET rule_id = ? WHERE id = ? AND NOT EXISTS "
                "(SELECT 1 FROM promotions WHERE promotions.rule_id = claim_groups.rule_id)",
                [rule[0], group],
            )
        return bool(rule)

    def reassess_rule(self, rule_id: str) -> None:
        query = "SELECT id FROM claim_groups WHERE rule_id = ?"
        for (group,) in self._run(query, [rule_id]).fetchall():
            self._assess(group)

    def _assess(self, group: int, newcomer: int | None = None) -> None:
        query = "SELECT workspace, rule_id, status FROM claim_groups WHERE id = ?"
        if not (found := self._run(query, [group]).fetchone()):
            return
        workspace, rule_id, before = found
        opposition = sum(self.support(other, 100) for other in self.opponents(group))
        needed = SUPPORT * (1 + opposition)
        support = self.support(group, needed)
        status = "candidate" if support >= needed else "contested" if support >= SUPPORT else None
        strength = None if status or support < opposition else self._strength(group, support)
        if strength is not None:
            status = "instruction"
            self._run("UPDATE claim_groups SET strength = ? WHERE id = ?", [strength, group])
        if status and rule_id is None:
            first = self._citations(group)[0]
            sentence = f"{first.memory_id}/{first.version}/{first.start}"
            rule_id = derived_id(f"rule/{workspace}/{sentence}")
        decided = "SELECT 1 FROM decisions WHERE rule_id = ?"
        if status == "candidate":
            self.promote(group, workspace, rule_id)
        elif rule_id and self._run(decided, [rule_id]).fetchone():
            status = "decided" if status in (None, "instruction") else status
        if status != before:
            update = "UPDATE claim_groups SET rule_id = ?, status = ? WHERE id = ?"
            self._run(update, [rule_id, status, group])
        if bool(status) != bool(before):
            self._relabel("IN (SELECT seq FROM claims WHERE group_id = ?)", group)
        elif status and newcomer:
            self._relabel("= ?", newcomer)

    def _strength(self, group: int, support: int) -> float | None:
        """How sure it is that the group states an instruction; None if it states none."""
        query = "SELECT claim FROM claims WHERE group_id = ? LIMIT 32"
        claims = [_decode_claim(text) for (text,) in self._run(query, [group])]
        odds = [claim.standing or 0 for claim in claims if claim.instructs]
        strength = max(odds, default=-math.inf) + support - 1
        return strength if strength >= _INSTRUCTION_ODDS else None

    def _relabel(self, which: str, value: int) -> None:
        self._run(
            "UPDATE events SET outcome = iif(EXISTS (SELECT 1 FROM claims JOIN claim_groups "
            "ON id = group_id WHERE claims.seq = events.seq AND status IS NOT NULL), "
            f"'evidence', 'pooled') WHERE seq {which}",
            [value],
        )

    def _citations(self, group: int) -> list[Citation]:
        query = (
            f"SELECT memory_id, {_VERSION}, start FROM claims JOIN events USING (seq) "
            "WHERE group_id = ? ORDER BY seq, start LIMIT 64"
        )
        return [Citation(*row) for row in self._run(query, [group])]
