"""Observations, as replies."""

from typing import Any, cast

from reverie.protocol import paging, worlds
from reverie.protocol.times import to_datetime
from reverie_services.worlds.pool import Pool


def observations(
    pool: Pool, workspace: str, request: worlds.Observations, max_bytes: int
) -> worlds.ObservationList:
    after = paging.position(request.cursor)
    outcomes = [request.status] * 2 if request.status else ["pooled", "evidence"]
    rows = pool.database.execute(
        "SELECT memory_id, outcome, reason, content, source, conversation, occurred_at, event_id, "
        "seq, stored_at FROM events WHERE workspace = ? AND +outcome IN (?, ?) AND seq > ? "
        "ORDER BY seq LIMIT ?",
        [workspace, *outcomes, after, request.limit + 1],
    )

    found = map(_observation, rows.fetchall())
    page, cursor = paging.page(found, request.limit, max_bytes, lambda one: one.t3_seq)
    return worlds.ObservationList(page, cursor)


def _observation(row: Any) -> worlds.Observation:
    found: Any = worlds.Observation(*row)  # whose times are still numbers
    found.occurred_at = None if found.occurred_at is None else to_datetime(found.occurred_at)
    found.stored_at = to_datetime(found.stored_at)
    return cast(worlds.Observation, found)
