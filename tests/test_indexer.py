import os
import signal
from itertools import chain

import pytest

from histories import SPACE, WORDS, as_log
from reverie.hrm.fold import fold
from reverie.hrm.medium import Hrm
from reverie.replay.indexer import Indexer
from reverie.terms import tag_term, terms_of
from servers import children_of, eventually

NOTES = [
    {"content": f"Is {WORDS[n % 7]} n{n % 999} mine?", "tags": [f"t{n % 5}"]} for n in range(18_000)
]
LOG = [message for _, message in as_log(("remember", note) for note in NOTES)]


def indexers():
    return [pid for pid, command in children_of(os.getpid()).items() if "indexer" in command]


@pytest.mark.parametrize("dies", [False, True])
async def test_a_second_process_builds_the_same_index_or_leaves_it_to_us(dies):
    inline, helped = Hrm("ada", SPACE), Hrm("ada", SPACE)
    fold(inline, "remember", *LOG)

    async def caught_up():
        return helped.postings.behind(helped.rows) == 0

    async with Indexer() as indexer:
        fold(helped, "remember", *LOG[:9000])
        indexer.offer(helped)
        indexer.flush()
        await eventually(caught_up)
        (pid,) = indexers()
        if dies:
            os.kill(pid, signal.SIGKILL)
        fold(helped, "remember", *LOG[9000:])
        indexer.offer(helped)
        if not dies:
            await eventually(caught_up)
    assert not indexers()
    inline.settle()
    helped.settle()
    for term in [*terms_of("tea n998"), tag_term("t3")]:
        ours, theirs = (sorted(chain(*hrm.postings.runs_with(term))) for hrm in (helped, inline))
        assert ours == theirs != []
    for name in ("length", "traits", "wording", "wording_end"):
        assert getattr(helped.postings, name).values == getattr(inline.postings, name).values
