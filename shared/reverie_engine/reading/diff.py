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
from reverie_engine.hrm.rows import NO_ROW
from reverie_engine.hrm.view import View
from reverie_engine.reading.views import answers, memory_at, memory_in, viewpoint


@answers(Verbs.diff)
def diff(view: View, request: Diff, max_bytes: int) -> Changes:
    """The net effect of the events whose `ts` is within the bounds, oldest memory first."""
    hrm, since, until = view.hrm, view.scope.filter.since, view.scope.filter.until
    if since is not None and until is not None and since > until:
        raise InvalidInput("since is after until")
    unbounded = structs.replace(view.scope.filter, since=None, until=None)
    scope = structs.replace(view.scope, filter=unbounded)
    later, earlier = View(hrm, view.now, scope), View(hrm, view.now, scope)
    if until is not None:
        later.as_of = until if later.as_of is None else min(later.as_of, until)
    earlier.as_of = -(2**62) if since is None else since - 1
    if later.as_of is not None:
        earlier.as_of = min(earlier.as_of, later.as_of)
    before, after = _version_by_origin(earlier), _version_by_origin(later)
    changed = np.flatnonzero(before != after)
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


def _version_by_origin(view: View) -> Array:
    """For each memory, at the index of its first row: its version in the view, or `NO_ROW`."""
    shown = view.current & ~(view.orphaned if view.scope.include_synthetic else view.synthetic)
    rows = np.flatnonzero(view.filtered(shown))
    versions = np.full(view.size, NO_ROW)
    versions[view.hrm.rows.origin.view()[rows]] = rows
    return versions
