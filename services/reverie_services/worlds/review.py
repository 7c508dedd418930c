"""What recall knows of a rule's evidence that T3 does not tell: that it has been superseded."""

from datetime import datetime

from reverie.client.client import Client
from reverie.protocol.errors import InvalidInput
from reverie.protocol.events import Time
from reverie.protocol.worlds import Rule
from reverie_services.worlds.claim_groups import SUPPORT

_IDS_A_LOOKUP = 50


async def reviewed(client: Client, rules: dict[int, Rule], cut: Time | None) -> dict[int, Rule]:
    """An approved rule is contested by a successor that is newer than the approval.

    A candidate is dropped if all its evidence is superseded, or its wording has ended.
    """
    open_rules = [rule for rule in rules.values() if rule.status != "dismissed"]
    ids = [name for rule in open_rules for name in (*rule.evidence[:32], rule.worded_by) if name]
    successors, ended = await _successors(client, ids, cut)
    kept = {}
    for place, rule in rules.items():
        outdated = {
            name: successor
            for name in rule.evidence
            if (successor := successors.get(name)) and successor not in rule.evidence
        }
        if rule.worded_by in ended:
            continue
        if not rule.decided_at and (
            len(outdated) == len(rule.evidence) or rule.worded_by in successors
        ):
            continue
        rule.against += [
            name for name in dict.fromkeys(outdated.values()) if name not in rule.against
        ]
        if outdated and rule.status == "candidate":
            rule.status = "contested"
        elif outdated and rule.status == "approved":
            known = await _known_at(client, list(outdated), rule.decided_at)
            rule.status = "approved" if outdated.items() <= known.items() else "contested"
        kept[place] = rule
    return kept


async def known_by(client: Client, rules: dict[int, Rule], moment: Time) -> dict[int, Rule]:
    """With only the evidence that had been told by then. A candidate needs enough of that."""
    ids = list({name for rule in rules.values() for name in rule.evidence[:32] + rule.against[:32]})
    told = set[str]()
    for start in range(0, len(ids), _IDS_A_LOOKUP):
        found = await client.lookup(ids[start : start + _IDS_A_LOOKUP], as_of=moment)
        told.update(memory.memory_id for memory in found.memories)
    kept = {}
    for place, rule in rules.items():
        evidence = [name for name in rule.evidence if name in told]
        needed = 1 if rule.basis == "instruction" else min(rule.support, SUPPORT)
        if rule.decided_at:
            kept[place] = rule
        elif len(evidence) >= needed:
            rule.evidence, rule.support = evidence, min(rule.support, len(evidence))
            rule.against = [name for name in rule.against if name in told]
            rule.status = rule.status if rule.against else "candidate"
            kept[place] = rule
    return kept


async def _known_at(client: Client, ids: list[str], moment: datetime | None) -> dict[str, str]:
    try:
        return (await _successors(client, ids, moment))[0]
    except InvalidInput:  # that past has been pruned, so a person should look again
        return {}


async def _successors(
    client: Client, ids: list[str], cut: Time | None
) -> tuple[dict[str, str], set[str]]:
    """The successor of each of these memories that has one, and those that have ended."""
    successors, ended, ids = dict[str, str](), set[str](), list(dict.fromkeys(ids))
    for start in range(0, len(ids), _IDS_A_LOOKUP):
        found = await client.lookup(ids[start : start + _IDS_A_LOOKUP], known_at=cut)
        successors |= {m.memory_id: m.superseded_by for m in found.memories if m.superseded_by}
        if not found.truncated:
            ended |= set(found.known) - {memory.memory_id for memory in found.memories}
    return successors, ended
