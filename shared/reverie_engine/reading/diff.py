"""What changed between two moments.

It compares each memory's version in two views, so a change that was undone in between is not shown.
"""

from collections.abc import Iterator

import numpy as np
from msgspec import structs

from reverie.protocol import paging
from reverie.protocol.errors import InvalidInput
from reverie.protocol.reads import Changes, Diff, Revision
from reverie.protocol.verbs import Verbs
from reverie.protocol.views import Memory
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.comparison import Comparison
from reverie_engine.hrm.rows import NO_ROW
from reverie_engine.hrm.view import Scope, View
from reverie_engine.reading.views import answers, memory_at, memory_in, viewpoint


@answers(Verbs.diff)
def diff(view: View, request: Diff, max_bytes: int) -> Changes:
    """The net effect of the events within the bounds, oldest memory first."""
    hrm = view.hrm
    earlier, later = _ends(view, request)
    both = Comparison(hrm.rows, _shown(earlier) if earlier else np.zeros(0, bool), _shown(later))
    before, after, changed = both.before, both.after, both.changed
    origin_seqs = hrm.rows.seq.view()[changed]
    if request.cursor:
        remaining = origin_seqs > paging.position(request.cursor)
        changed, origin_seqs = changed[remaining], origin_seqs[remaining]

    def changes() -> Iterator[tuple[str, Memory]]:
        for origin in changed[: request.limit]:
            old, new = int(before[origin]), int(after[origin])
            if old == NO_ROW:
                yield "added", memory_in(later, new, Memory)
            elif new == NO_ROW:
                yield "forgotten", memory_at(hrm.rows, old, Memory)
            else:
                was = memory_at(hrm.rows, old, Memory)
                yield "revised", memory_in(later, new, Revision, before=was)

    page = paging.fitting(changes(), max_bytes)
    cursor = str(origin_seqs[len(page) - 1]) if len(page) < len(changed) else None
    reply = Changes([], [], [], cursor, viewpoint(later))
    for kind, memory in page:
        getattr(reply, kind).append(memory)
    return reply


def _ends(view: View, request: Diff) -> tuple[View | None, View]:
    """The views to compare. With no lower bound, there is no earlier one."""
    since, until = view.scope.filter.since, view.scope.filter.until
    for low, high, suffix in ((since, until, ""), (request.since_seq, request.until_seq, "_seq")):
        if low is not None and high is not None and low > high:
            raise InvalidInput(f"since{suffix} is after until{suffix}")
    if since is not None and request.since_seq is not None:
        raise InvalidInput("give since or since_seq, and not both")
    unbounded = structs.replace(view.scope.filter, since=None, until=None)
    scope = structs.replace(view.scope, filter=unbounded, at=view.clock)
    scope = _cut(scope, until, request.until_seq)
    later = View(view.hrm, view.now, scope)
    if since is None and request.since_seq is None:
        return None, later
    scope = _cut(scope, None if since is None else since - 1, request.since_seq)
    return View(view.hrm, view.now, scope), later


def _cut(scope: Scope, as_of: int | None, as_of_seq: int | None) -> Scope:
    def least(*cuts: int | None) -> int | None:
        return min((cut for cut in cuts if cut is not None), default=None)

    as_of, as_of_seq = least(scope.as_of, as_of), least(scope.as_of_seq, as_of_seq)
    return structs.replace(scope, as_of=as_of, as_of_seq=as_of_seq)


def _shown(view: View) -> Array:
    hidden = view.orphaned if view.scope.include_synthetic else view.synthetic
    return view.filtered(view.current & ~hidden)
