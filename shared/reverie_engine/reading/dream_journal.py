"""Reading an agent's dreams back from its journal."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from reverie.protocol import events, paging
from reverie.protocol.consolidation import MOST_SHOWN
from reverie.protocol.simulation import DreamJournal, Dreams, JournalEntry
from reverie.protocol.times import to_datetime
from reverie.protocol.verbs import Verbs
from reverie.protocol.views import Memory
from reverie_engine.hrm.erasure import was_erased
from reverie_engine.hrm.rows import NOT_A_VERSION
from reverie_engine.hrm.view import View
from reverie_engine.reading.suggestions import of_dream
from reverie_engine.reading.views import answers, memory_at, viewpoint
from reverie_engine.simulation.scenes import rendered


@answers(Verbs.dreams)
def dreams(view: View, request: Dreams, max_bytes: int) -> DreamJournal:
    """Newest first. A scene that quotes a memory that has ended is left out."""
    journal = view.hrm.journal
    mask = journal.of_kind(events.DreamEvent, view.entries, request.dream_id)
    if request.cursor:
        mask &= journal.seq.view() < paging.position(request.cursor)

    def entries() -> Iterator[JournalEntry]:
        for index in np.flatnonzero(mask)[::-1].tolist():
            dream = journal.event(index)
            if isinstance(dream, events.DreamEvent) and dream.phase == "end":
                yield _entry(view, dream, index)

    page, cursor = paging.page(entries(), request.limit, max_bytes, lambda entry: entry.seq)
    return DreamJournal(page, cursor, viewpoint(view))


def _entry(view: View, dream: events.DreamEvent, index: int) -> JournalEntry:
    scenes = []
    for record in dream.scenes:
        sources = [source for quote in record.quotes if (source := _quoted(view, quote))]
        if len(sources) < len(record.quotes) or was_erased(view.hrm, record.memory_id or ""):
            continue
        scenes.append(rendered(record, sources))
        row = view.row_of(record.memory_id or "")
        if row is not None and not view.current[row]:
            scenes[-1].outcome = "forgotten"
        elif row is not None and record.told:
            scenes[-1].content = view.hrm.rows.content(row)
    journal = view.hrm.journal
    ts, seq = to_datetime(journal.ts.values[index]), journal.seq.values[index]
    first = islice(of_dream(view, dream.dream_id), MOST_SHOWN)
    suggested = sorted(first, key=lambda one: -one.confidence)
    seeds = dream.seed, dream.seeds
    return JournalEntry(dream.dream_id, dream.mode, ts, seq, *seeds, scenes, suggested)


def _quoted(view: View, quote: events.Quote) -> Memory | None:
    rows, last = view.hrm.rows, view.row_of(quote.memory_id)
    if last is None or not view.unexpired[last]:
        return None
    for row in rows.chain(quote.memory_id):
        is_version = not rows.flags.values[row] & NOT_A_VERSION
        if is_version and row <= last and rows.ts.values[row] == quote.ts:
            return memory_at(rows, row, Memory)
    return None
