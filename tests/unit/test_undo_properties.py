"""Rollback and retention, over random histories."""

import io
import random

import msgspec
import pytest

from histories import EPOCH, SPACE, STEP
from logs import Log, rich_events
from reverie import InvalidInput
from reverie.protocol import events
from reverie.protocol.reads import List
from reverie.protocol.times import SECOND
from reverie_engine.hrm.export import accepted_events
from reverie_engine.hrm.fold import fold
from reverie_engine.hrm.tables import Hrm
from reverie_engine.messages import Message
from reverie_engine.reading import memories
from reverie_engine.reading.views import view_of
from reverie_engine.storage import hrm_file

LATER = (EPOCH + 10_000 * STEP) * SECOND


def seen(hrm, leave_out=(), **cut):
    """Everything that a read shows of each memory, in the order of first storing."""
    request = List(limit=10_000, order="created", include_synthetic=True, **cut)
    view = view_of(hrm, request, LATER)
    listed = memories.list_memories(view, request, 1 << 30).memories
    rows = [
        msgspec.to_builtins(one) | {"strength": view.mass([view.row_of(one.memory_id)]).item()}
        for one in listed
    ]
    return [{name: value for name, value in row.items() if name not in leave_out} for row in rows]


def digest(hrm, **cut):
    return memories.stats(view_of(hrm, List(**cut), LATER)).digest


def state(hrm, **cut):
    """What a rollback promises to bring back."""
    view = view_of(hrm, List(**cut), LATER)
    trust = hrm.journal.latest(events.TrustEvent, view.entries)
    fields = seen(hrm, ("ts", "seq", "strength"), at=EPOCH, **cut)
    facts = [one for one in fields if not one["dreamed"]]
    return digest(hrm, **cut), facts, trust.trust if trust else 0.5


def saved(hrm):
    return hrm_file.read(io.BytesIO(b"".join(hrm_file.encode(hrm, LATER, 0))), "").hrm


def imported(hrm):
    copy = Hrm("ada", SPACE)
    for seq, event in enumerate(accepted_events(hrm), 1):
        fold(copy, event["kind"], Message(seq, LATER * 1000, "", msgspec.json.encode(event)))
    return copy


@pytest.mark.parametrize("seed", range(30))
def test_a_rollback_gives_the_state_at_its_target_and_never_half_of_it(seed):
    log, rng = Log(rich_events(seed, 36)), random.Random(seed)
    for _ in range(3):  # a later target may lie in or after an earlier rollback
        target, start = rng.randint(0, log.seq), log.seq
        wanted, before = state(log.hrm, as_of_seq=target), state(log.hrm)
        midway = []
        log.roll_back(target, lambda: midway.append(digest(log.hrm)))  # noqa: B023
        assert state(log.hrm) == wanted
        assert set(midway) == {before[0]} and state(log.hrm, as_of_seq=start) == before
        assert {digest(log.hrm, as_of_seq=seq) for seq in range(start, log.seq)} <= {
            before[0],
            wanted[0],
        }
    assert state(saved(log.hrm.rebuilt())) == wanted and digest(imported(log.hrm)) == wanted[0]


@pytest.mark.parametrize("seed", range(40))
def test_pruning_changes_no_answer_that_it_still_gives(seed):
    history, rng = rich_events(seed, 60), random.Random(seed)
    log, answered, taken = Log([]), 0, 0
    for part in (history[:45], history[45:]):
        for kind, body in part:
            log.add(kind, msgspec.json.encode(body))
        if seed % 2:
            log.roll_back(max(log.seq - 12, 0))
        cuts = [{}, {"at": log.now / SECOND}]
        for _ in range(3):
            seq = rng.randint(log.seq // 2, log.seq)
            moment = EPOCH + seq * STEP
            cuts += [{"as_of": moment}, {"known_at": moment}, {"as_of_seq": seq, "at": moment}]
        before = [answer(log.hrm, cut) for cut in cuts]
        doomed = log.prune(log.now - rng.randint(0, 30) * STEP * SECOND)
        after = [answer(log.hrm, cut) for cut in cuts]
        for old, new in zip(before, after, strict=True):  # dreams go with the texts they quote
            assert new is None or new == [one for one in old if one in new or not one["dreamed"]]
        assert after[0] is not None and after[1] is not None
        answered, taken = answered + sum(one is not None for one in after), taken + len(doomed)

        for some in (doomed[: rng.randint(0, len(doomed))], doomed):  # a crash, and the rest
            log.delete(some)
            assert [answer(log.from_zero(), cut) for cut in cuts] == after
        assert [answer(saved(log.hrm), cut) for cut in cuts] == after
        assert digest(log.from_zero()) == digest(log.hrm) == digest(imported(log.hrm))
        log.append(events.ErasedEvent(completed=log.seq))
        log.hrm.progress.erasures.clear()
    assert answered >= 4 and taken


def answer(hrm, cut):
    try:
        return seen(hrm, **cut)
    except InvalidInput as error:
        assert "horizon" in str(error)
        return None


@pytest.mark.parametrize("seed", range(15))
def test_old_memories_go_and_newer_ones_stay(seed):
    log = Log(rich_events(seed, 60))
    limit = log.now - 40 * STEP * SECOND
    facts = [one for one in seen(log.hrm) if not (one["simulated"] or one["dreamed"])]
    ts_of = {
        one["memory_id"]: log.hrm.rows.ts.values[log.hrm.rows.at_seq(one["seq"])] for one in facts
    }
    log.delete(log.prune(None, limit))
    for hrm in (log.hrm, log.from_zero()):
        left = {one["memory_id"] for one in seen(hrm)} & ts_of.keys()
        assert left == {name for name, ts in ts_of.items() if ts >= limit}


def test_a_write_in_the_midst_of_a_rollback_is_kept():
    log = Log([("remember", {"memory_id": name, "content": "Old"}) for name in "ab"])
    for name in "ab":
        log.append(events.ReviseEvent(name, "Wrong"))
    interruptions = [events.ReviseEvent("b", "Meanwhile")]
    log.roll_back(2, lambda: interruptions and log.append(interruptions.pop()))
    assert [one["content"] for one in seen(log.hrm)] == ["Old", "Meanwhile"]
