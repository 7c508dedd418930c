"""A row as the events that announce it on T3_MEMORY."""

from typing import Any

import msgspec
from msgspec import structs

from reverie.protocol import subjects, t3
from reverie.protocol.ids import derived_id, key_of
from reverie.protocol.times import format_time
from reverie.protocol.vectors import Vector
from reverie.protocol.views import Memory
from reverie_engine.hrm.erasure import EVERYTHING
from reverie_engine.hrm.rows import ERASE, PRUNED, RESTORED, TOMBSTONE
from reverie_engine.hrm.tables import Hrm
from reverie_engine.reading.views import memory_at


def announcements(hrm: Hrm, row: int, vectors: list[Vector]) -> list[tuple[str, bytes]]:
    """The subjects and bodies that announce a row. Their ids are the same each time."""
    rows, agent, space = hrm.rows, hrm.agent, hrm.space
    flags = rows.flags.values[row]
    cause = f"{agent}/{rows.event_ids[row].decode()}"
    common: dict[str, Any] = {
        "producer": t3.PRODUCER,
        "workspace_id": agent,
        "recorded_at": format_time(rows.ts.values[row]),
        "log_seq": rows.seq.values[row],
    }
    if flags & TOMBSTONE:
        record, pruned = rows.record(row), bool(flags & PRUNED)
        # What an erase takes with it comes first, since the last message marks the row as done.
        endings = (
            t3.MemoryForgotten(
                event_type="t3_memory_forgotten",
                event_id=derived_id(f"forgotten/{cause}/{memory_id}"),
                memory_id=memory_id,
                erased=bool(flags & ERASE),
                all=memory_id == EVERYTHING and not pruned,
                pruned=memory_id == EVERYTHING and pruned,
                **common,
            )
            for memory_id in (*record.derived_from, record.memory_id)
        )
        return [(subjects.t3("forgotten", agent), msgspec.json.encode(one)) for one in endings]
    memory, model = memory_at(rows, row, Memory), f"{space.model}@{space.revision}"
    text_key = key_of(rows.texts[rows.text.values[row]]).hex()
    written = t3.MemoryWritten(
        event_type="t3_memory_written",
        event_id=derived_id(f"written/{model}/{cause}"),
        memory_id=memory.memory_id,
        embedding_id=derived_id(f"embedding/{model}/{agent}/{text_key}"),
        embedding_model=space.model,
        embedding_revision=space.revision,
        vectors=vectors,
        was_ts=format_time(rows.entry(row).was_ts or 0) if flags & RESTORED else None,
        **common,
    )
    body = structs.asdict(written) | structs.asdict(memory)
    del body["superseded_by"]  # which belongs to a view
    return [(subjects.t3("written", agent), msgspec.json.encode(body))]
