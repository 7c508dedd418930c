"""What changed between two moments.

It compares each memory's version in two views, so a change that was undone in between is not shown.
"""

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

_KINDS = ("added", "forgotten", "expired", "revised")


@answers(Verbs.diff)
def diff(view: View, request: Diff, max_bytes: int) -> Changes:
    """The net effect of the events within the bounds, and of the time that passed."""
    rows = view.hrm.rows
    earlier, later = _ends(view, request)
    both = Comparison(rows, _shown(earlier) if earlier else np.zeros(0, bool), _shown(later))
    expired = (
        np.setdiff1d(_expired(earlier, later, request), both.changed)
        if earlier
        else np.zeros(0, int)
    )
    origins = np.union1d(both.changed, expired).astype(int)
    before, after = both.before[origins], both.after[origins]
    kinds = np.select([before == NO_ROW, after == NO_ROW, np.isin(origins, expired)], [0, 1, 2], 3)
    # Each change has a place in the order, which a cursor names.
    times, seqs = np.zeros(len(origins), np.int64), rows.seq.view()[origins]
    if request.order == "newest":
        last = np.where(after == NO_ROW, rows.following.view()[before], after).clip(
            max=len(rows) - 1
        )
        times = -np.where(kinds == 2, rows.expires_at.view()[last], rows.ts.view()[last])
        seqs = -seqs
    order = np.lexsort((seqs, times))
    if request.cursor:
        time, seq = paging.cursor_numbers(request.cursor, 2)
        order = order[((times > time) | (times == time) & (seqs > seq))[order]]

    def described(place: int) -> tuple[str, Memory]:
        kind, old, new = _KINDS[kinds[place]], int(before[place]), int(after[place])
        if kind == "forgotten":
            return kind, memory_at(rows, old, Memory)
        if kind == "revised":
            return kind, memory_in(later, new, Revision, before=memory_at(rows, old, Memory))
        return kind, memory_in(later, new, Memory)

    page = paging.fitting(map(described, order[: request.limit].tolist()), max_bytes)
    reply = Changes([], [], [], None, viewpoint(later))
    reply.counts = dict(zip(_KINDS, np.bincount(kinds, minlength=4).tolist(), strict=True))
    if len(page) < len(order):
        reply.cursor = f"{times[order[len(page) - 1]]}:{seqs[order[len(page) - 1]]}"
    for kind, memory in page:
        getattr(reply, kind).append(memory)
    return reply


def _expired(earlier: View, later: View, request: Diff) -> Array:
    """The first rows of the memories whose time ran out between the two ends."""

    def clock_of(end: View) -> int:
        return View(end.hrm, end.now, structs.replace(end.scope, at=None)).clock

    bounded = request.until is not None or request.until_seq is not None
    start, end = clock_of(earlier), min(clock_of(later), later.clock) if bounded else later.clock
    expires_at = later.hrm.rows.expires_at.view()[: later.size]
    ended = _shown(later) & (expires_at > start) & (expires_at <= end)
    origins: Array = later.hrm.rows.origin.view()[np.flatnonzero(ended)]
    return origins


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
