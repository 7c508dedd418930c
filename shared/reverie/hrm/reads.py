"""The reads that need no ranking."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from reverie.api import paging, replies, requests
from reverie.errors import NotFound
from reverie.hrm.columns import Array
from reverie.hrm.medium import Hrm
from reverie.hrm.rows import FORGET, NO_ROW, NOT_A_VERSION, REVISE, Rows
from reverie.hrm.strays import REJECTED
from reverie.hrm.view import View
from reverie.times import NEVER, to_datetime

M = TypeVar("M", bound=replies.Memory)


def memory_at(rows: Rows, row: int, kind: type[M], **extra: Any) -> M:
    """The row as a reply, with the fields that `kind` adds to a memory."""
    record, expires_at = rows.record(row), rows.expires_at.values[row]
    return kind(
        memory_id=record.memory_id,
        content=rows.content(row),
        importance=record.importance,
        arousal=record.arousal,
        modality=record.modality,
        source=record.source,
        conversation=record.conversation,
        tags=record.tags,
        metadata=record.metadata,
        occurred_at=to_datetime(rows.occurred_at.values[row]),
        expires_at=None if expires_at == NEVER else to_datetime(expires_at),
        simulated=record.simulated,
        dreamed=record.dreamed,
        derived_from=record.derived_from,
        ts=to_datetime(rows.ts.values[row]),
        seq=rows.seq.values[row],
        **extra,
    )


def memories_at(rows: Rows, chosen: Iterable[int]) -> Iterator[replies.Memory]:
    return (memory_at(rows, int(row), replies.Memory) for row in chosen)


def get(view: View, memory_id: str) -> replies.Found:
    row = view.row_of(memory_id)
    if row is None:
        why = "does not exist in this view"
    elif view.admitted[row]:
        return replies.Found(memory_at(view.hrm.rows, row, replies.Memory), view.viewpoint)
    elif not view.current[row]:
        why = "was forgotten; history and as_of show its past"
    elif not view.unexpired[row]:
        why = "has expired; history and as_of show its past"
    elif view.synthetic[row] and not view.admits_synthetic:
        why = "is not a fact; ask with include_synthetic"
    elif view.orphaned[row]:
        why = "was derived from a memory that has ended"
    elif not view.synthetic[row] and not view.facts[row]:
        why = "lies in the future; ask with allow_future"
    else:
        why = "does not pass the filters"
    raise NotFound(f"memory {memory_id!r} {why}")


def history(view: View, request: requests.History, max_bytes: int) -> replies.Versions:
    rows = view.hrm.rows
    shown = view.filtered(view.happened & ~view.flagged(NOT_A_VERSION))
    if not view.admits_synthetic:
        shown = shown & ~view.synthetic
    elif (row := view.row_of(request.memory_id)) is not None and view.orphaned[row]:
        shown = np.zeros_like(shown)
    after = paging.cursor_numbers(request.cursor, 1)[0] if request.cursor else 0
    chain = [
        row
        for row in rows.chain(request.memory_id)
        if row < view.size and shown[row] and rows.seq.values[row] > after
    ]
    page = paging.fitting((_version(view, row) for row in reversed(chain)), max_bytes)
    cursor = str(page[-1].seq) if len(page) < len(chain) else None
    return replies.Versions(page, cursor, view.viewpoint)


def _version(view: View, row: int) -> replies.Version:
    rows = view.hrm.rows
    version = memory_at(rows, row, replies.Version)
    following = rows.following.values[row]
    if following < view.size and view.happened[following]:
        flags = rows.flags.values[following]
        version.ended_at = to_datetime(rows.ts.values[following])
        version.ended_by = (
            "forget" if flags & FORGET else "revise" if flags & REVISE else "remember"
        )
    elif not view.unexpired[row]:
        version.ended_at, version.ended_by = version.expires_at, "expiry"
    return version


def list_memories(view: View, request: requests.List, max_bytes: int) -> replies.Listed:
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
    page = paging.fitting(memories_at(rows, chosen), max_bytes)
    cursor = None
    if len(page) < len(remaining):
        last = chosen[len(page) - 1]
        cursor = f"{times[last]}:{seq[last]}:{began}"
    return replies.Listed(page, cursor, view.viewpoint)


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


def stats(view: View) -> replies.Stats:
    hrm = view.hrm
    present = view.filtered(view.current)
    pending, refused = view.without_vectors(present)
    return replies.Stats(
        count=count(view),
        synthetic=int(np.count_nonzero(present & view.imagined)),
        pending=pending,
        rejected=int(np.count_nonzero(view.strays & (hrm.strays.state.view() == REJECTED))),
        erasing=len(hrm.progress.erasures),
        seq=view.seq,
        digest=_digest(hrm.rows, present & ~view.synthetic),
        view=view.viewpoint,
        unembedded=len(refused),
    )


def _digest(rows: Rows, mask: Array) -> str:
    """A hash of the sum of the rows' own hashes, so their order does not matter."""
    lanes = rows.digest.view().reshape(-1, 2)[: len(mask)]
    sums = np.array([lanes[:, lane] @ mask for lane in (0, 1)], "<u8")
    return hashlib.sha256(sums.tobytes()).hexdigest()


def rejected_count(hrm: Hrm) -> int:
    return hrm.strays.state.values.count(REJECTED)


def rejections(hrm: Hrm, after: int) -> Iterator[replies.Rejection]:
    """In log order."""
    strays = hrm.strays
    if not len(strays):
        return
    listed = (strays.state.view() == REJECTED) & (strays.seq.view() > after)
    for index in map(int, np.flatnonzero(listed)):
        stored_at = to_datetime(strays.stored_at.values[index])
        yield replies.Rejection(
            hrm.agent[:256], strays.seq.values[index], stored_at, *strays.kind_and_reason(index)
        )
