"""What changed between two moments."""

from collections.abc import Iterator

import numpy as np
from msgspec import structs

from reverie.api import paging, replies, requests
from reverie.errors import InvalidInput
from reverie.events import moment_of
from reverie.hrm.columns import Array
from reverie.hrm.medium import Hrm
from reverie.hrm.reads import memory_at
from reverie.hrm.rows import NO_ROW
from reverie.hrm.view import View


def diff(hrm: Hrm, request: requests.Diff, now: int, max_bytes: int) -> replies.Changes:
    """The net effect of the events whose `ts` is within the bounds, oldest memory first."""
    since = moment_of(request.since, "since")
    until = moment_of(request.until, "until", upper=True)
    if since is not None and until is not None and since > until:
        raise InvalidInput("since is after until")
    unbounded = structs.replace(request, since=None, until=None)
    later, earlier = View(hrm, unbounded, now), View(hrm, unbounded, now)
    if until is not None:
        later.as_of = until if later.as_of is None else min(later.as_of, until)
    earlier.as_of = -(2**62) if since is None else since - 1
    if later.as_of is not None:
        earlier.as_of = min(earlier.as_of, later.as_of)
    before, after = _version_by_origin(earlier), _version_by_origin(later)
    changed = np.flatnonzero(before != after)
    origin_seqs = hrm.rows.seq.view()[changed]
    if request.cursor:
        remaining = origin_seqs > paging.cursor_numbers(request.cursor, 1)[0]
        changed, origin_seqs = changed[remaining], origin_seqs[remaining]

    def changes() -> Iterator[tuple[str, replies.Memory]]:
        for origin in changed[: request.limit]:
            old, new = int(before[origin]), int(after[origin])
            if old == NO_ROW:
                yield "added", memory_at(hrm.rows, new, replies.Memory)
            elif new == NO_ROW:
                yield "forgotten", memory_at(hrm.rows, old, replies.Memory)
            else:
                was = memory_at(hrm.rows, old, replies.Memory)
                yield "revised", memory_at(hrm.rows, new, replies.Revision, before=was)

    page = paging.fitting(changes(), max_bytes)
    cursor = str(origin_seqs[len(page) - 1]) if len(page) < len(changed) else None
    reply = replies.Changes([], [], [], cursor, later.viewpoint)
    for kind, memory in page:
        getattr(reply, kind).append(memory)
    return reply


def _version_by_origin(view: View) -> Array:
    """For each memory, at the index of its first row: its version in the view, or `NO_ROW`."""
    shown = view.current & ~(view.orphaned if view.admits_synthetic else view.synthetic)
    rows = np.flatnonzero(view.filtered(shown))
    versions = np.full(view.size, NO_ROW)
    versions[view.hrm.rows.origin.view()[rows]] = rows
    return versions
