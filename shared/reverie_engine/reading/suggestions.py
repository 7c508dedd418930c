"""The suggestions that are still open in a view."""

from collections.abc import Iterator

import numpy as np

from reverie.protocol import events, paging
from reverie.protocol.consolidation import Suggestion, SuggestionList, Suggestions
from reverie.protocol.verbs import Verbs
from reverie_engine.hrm.rows import ERASED
from reverie_engine.hrm.view import View
from reverie_engine.reading.views import answers, viewpoint

_QUOTED_CHARACTERS = 300
_STEPS = 10_000  # of confidence, in a cursor


@answers(Verbs.suggestions)
def suggestions(view: View, request: Suggestions, max_bytes: int) -> SuggestionList:
    """One is closed once it is accepted or dismissed, or either memory has ended or changed."""
    journal = view.hrm.journal
    entries = np.flatnonzero(journal.of_kind(events.SuggestEvent, view.entries))
    doubt = _STEPS - np.rint(journal.gain.view()[entries] * _STEPS).astype(np.int64)
    places = doubt << 48 | journal.seq.view()[entries]
    order = np.argsort(places)
    order = order[places[order] > paging.position(request.cursor)]
    found = (
        (int(places[index]), described(view, *pair, journal.gain.values[entries[index]]))
        for index in order.tolist()
        if (pair := open_pair(view, int(entries[index]))) and view.admitted[pair[0]]
    )
    page, cursor = paging.page(found, request.limit, max_bytes, lambda one: one[0])
    return SuggestionList([suggestion for _, suggestion in page], cursor, viewpoint(view))


def open_pair(view: View, entry: int) -> tuple[int, int] | None:
    """The current rows of a suggestion's two memories, if it is open."""
    journal = view.hrm.journal
    old, new = (
        _unchanged_since(view, first, journal.seq.values[entry]) for first in _cited(view, entry)
    )
    if old is None or new is None or view.successor(old) is not None:
        return None
    return None if is_settled(view, old, new) else (old, new)


def is_settled(view: View, old: int, new: int) -> bool:
    origin = view.hrm.rows.origin.values
    return view.succession.is_settled(origin[old], origin[new], view.seq)


def described(view: View, old: int, new: int, confidence: float) -> Suggestion:
    rows = view.hrm.rows
    ids = [rows.record(row).memory_id for row in (old, new)]
    texts = [rows.content(row)[:_QUOTED_CHARACTERS] for row in (old, new)]
    return Suggestion(ids[0], ids[1], round(confidence, 3), *texts)


def of_dream(view: View, dream_id: str) -> Iterator[Suggestion]:
    """Those that a dream made, open or not, as long as both memories are as they were."""
    journal = view.hrm.journal
    for entry in np.flatnonzero(
        journal.of_kind(events.SuggestEvent, view.entries, dream_id)
    ).tolist():
        seq = journal.seq.values[entry]
        old, new = (_unchanged_since(view, first, seq) for first in _cited(view, entry))
        if old is not None and new is not None:
            yield described(view, old, new, journal.gain.values[entry])


def _cited(view: View, entry: int) -> list[int]:
    cites = view.hrm.journal.cites
    start = int(np.searchsorted(cites.owner.view(), np.int32(entry)))
    return cites.origin.values[start : start + 2].tolist()


def _unchanged_since(view: View, first: int, seq: int) -> int | None:
    """The memory's current row, if it is a fact and has the text that it had at the sequence."""
    rows = view.hrm.rows
    if first < 0 or rows.flags.values[first] & ERASED:
        return None
    row = then = view.row_of(rows.record(first).memory_id)
    if row is None or then is None or not view.facts[row]:
        return None
    while then != first and rows.seq.values[then] > seq:
        then = rows.previous.values[then]
    return row if rows.text.values[then] == rows.text.values[row] else None
