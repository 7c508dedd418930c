"""The reads that need no ranking."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterator

import numpy as np

from reverie.protocol import paging
from reverie.protocol.admin import Rejection
from reverie.protocol.errors import NotFound
from reverie.protocol.reads import (
    Get,
    GetReply,
    History,
    InContext,
    List,
    Listed,
    Stats,
    Version,
    Versions,
)
from reverie.protocol.times import to_datetime
from reverie.protocol.verbs import Verbs
from reverie_engine.hrm.columns import Array
from reverie_engine.hrm.rows import BLANK, NO_ROW, NOT_A_VERSION, Rows
from reverie_engine.hrm.skipped import REJECTED
from reverie_engine.hrm.tables import Hrm
from reverie_engine.hrm.view import View
from reverie_engine.reading.context import Surroundings
from reverie_engine.reading.views import answers, memories_in, memory_in, viewpoint


@answers(Verbs.get)
def get(view: View, request: Get, _: int) -> GetReply:
    memory_id = request.memory_id
    row = view.row_of(memory_id)
    if row is None:
        why = "does not exist in this view"
    elif view.admitted[row]:
        memory = memory_in(view, row, InContext)
        Surroundings(view, request.context).add_to(memory, row)
        return GetReply(memory, viewpoint(view))
    elif view.latest[row] and not view.current[row]:
        why = "was extracted from a memory that has ended or changed"
    elif not view.current[row]:
        why = "was forgotten; history and as_of show its past, and unforget brings it back"
    elif not view.unexpired[row]:
        why = "has expired; history and as_of show its past"
    elif view.synthetic[row] and not view.scope.include_synthetic:
        why = "is not a fact; ask with include_synthetic"
    elif view.orphaned[row]:
        why = "was derived from a memory that has ended"
    elif not view.synthetic[row] and not view.facts[row]:
        why = "lies in the future, and allow_future is false"
    else:
        why = "does not pass the filters"
    raise NotFound(f"memory {memory_id!r} {why}")


@answers(Verbs.history)
def history(view: View, request: History, max_bytes: int) -> Versions:
    rows = view.hrm.rows
    shown = view.filtered(view.happened & ~view.flagged(NOT_A_VERSION))
    if not view.scope.include_synthetic:
        shown = shown & ~view.synthetic
    elif (row := view.row_of(request.memory_id)) is not None and view.orphaned[row]:
        shown = np.zeros_like(shown)
    after = paging.position(request.cursor)
    whole = list(rows.chain(request.memory_id))
    chain = [
        row for row in whole if row < view.size and shown[row] and rows.seq.values[row] > after
    ]
    pruned = bool(whole and rows.flags.values[whole[-1]] & BLANK)
    page = paging.fitting((_version(view, row) for row in reversed(chain)), max_bytes)
    cursor = str(page[-1].seq) if len(page) < len(chain) else None
    return Versions(page, cursor, viewpoint(view), pruned)


def _version(view: View, row: int) -> Version:
    rows = view.hrm.rows
    version = memory_in(view, row, Version)
    following = rows.following.values[row]
    if following < view.size and view.happened[following]:
        version.ended_at = to_datetime(rows.ts.values[following])
        version.ended_by = rows.kind(following)
    elif not view.unexpired[row]:
        version.ended_at, version.ended_by = version.expires_at, "expiry"
    return version


@answers(Verbs.list)
def list_memories(view: View, request: List, max_bytes: int) -> Listed:
    rows, mask = view.hrm.rows, view.admitted
    times, seq = rows.occurred_at.view()[: view.size], rows.seq.view()[: view.size]
    began = view.seq
    if request.cursor:
        time, position, began = paging.cursor_numbers(request.cursor, 3)
    if request.order == "created":
        times = -seq[rows.origin.view()[: view.size]]
    elif began < view.seq:
        places = _versions_at(view, began)
        times, seq = times[places], seq[places]
    if request.cursor:
        mask = mask & ((times < time) | (times == time) & (seq < position))
    remaining = np.flatnonzero(mask)
    if began < view.seq:
        remaining = remaining[np.argsort(seq[remaining], kind="stable")]
    chosen = _highest(times, remaining, request.limit)
    page = paging.fitting(memories_in(view, chosen), max_bytes)
    cursor = None
    if len(page) < len(remaining):
        last = chosen[len(page) - 1]
        cursor = f"{times[last]}:{seq[last]}:{began}"
    return Listed(page, cursor, viewpoint(view))


def _versions_at(view: View, seq: int) -> Array:
    """For each row, its memory's last row by that sequence, or else its first.

    So a memory that is revised between two pages keeps its place, and is listed once.
    """
    rows, places = view.hrm.rows, np.arange(view.size)
    for row in range(bisect_right(rows.seq.values, seq), view.size):
        if (previous := rows.previous.values[row]) != NO_ROW:
            places[row] = places[previous]
    return places


def newest(rows: Rows, among: Array, limit: int) -> Array:
    """The latest of these rows by `occurred_at`, newest first."""
    return _highest(rows.occurred_at.view(), among, limit)


def _highest(keys: Array, among: Array, limit: int) -> Array:
    """Of equal keys, the later of `among` comes first."""
    times = keys[among]
    if len(among) > limit:
        recent = times >= np.partition(times, -limit)[-limit]
        among, times = among[recent], times[recent]
    return among[np.argsort(times, kind="stable")[::-1][:limit]]


def count(view: View) -> int:
    """The facts that are neither forgotten nor expired."""
    return int(np.count_nonzero(view.filtered(view.unexpired & ~view.synthetic)))


@answers(Verbs.stats)
def stats(view: View, *_: object) -> Stats:
    hrm = view.hrm
    present = view.filtered(view.current)
    pending, refused = view.without_vectors(present)
    return Stats(
        count=count(view),
        synthetic=int(np.count_nonzero(present & view.imagined)),
        pending=pending,
        rejected=int(np.count_nonzero(view.skipped & (hrm.skipped.state.view() == REJECTED))),
        erasing=len(hrm.progress.erasures),
        seq=view.seq,
        digest=_digest(hrm.rows, present & ~view.synthetic),
        view=viewpoint(view),
        unembedded=len(refused),
    )


def _digest(rows: Rows, mask: Array) -> str:
    """A hash of the sum of the rows' own hashes, so their order does not matter."""
    lanes = rows.digest.view().reshape(-1, 2)[: len(mask)]
    sums = np.array([lanes[:, lane] @ mask for lane in (0, 1)], "<u8")
    return hashlib.sha256(sums.tobytes()).hexdigest()


def rejected_count(hrm: Hrm) -> int:
    return hrm.skipped.state.values.count(REJECTED)


def rejections(hrm: Hrm, after: int, *, backwards: bool = False) -> Iterator[Rejection]:
    """Those after a sequence, in log order or against it. After 0 come all."""
    skipped = hrm.skipped
    if not len(skipped):
        return
    seqs = skipped.seq.view()
    listed = (skipped.state.view() == REJECTED) & (
        seqs < after if backwards and after else seqs > after
    )
    for index in map(int, np.flatnonzero(listed)[:: -1 if backwards else 1]):
        stored_at = to_datetime(skipped.stored_at.values[index])
        kind, reason = skipped.kind_and_reason(index)
        yield Rejection(hrm.agent[:256], skipped.seq.values[index], stored_at, kind, reason)
