"""Keyword signals that need more than a row's BM25 score, for a shortlist."""

import numpy as np

from reverie.hrm.columns import Array
from reverie.ranking.kernels import compiled

_ECHO_TERMS = 512  # of each text


@compiled
def matches(rows: Array, wording: Array, ends: Array, asked: Array, shares: Array) -> Array:
    """For each row, the share of the query's weight that it has as words, and as adjacent pairs.

    `asked` is the query's keywords in order, and `shares` their parts of its weight.
    """
    found = np.zeros((2, len(rows)))
    is_asked = np.zeros(1 << 16, np.bool_)
    is_asked[asked] = True
    seen = np.zeros((2, len(asked)), np.bool_)
    for index, row in enumerate(rows):
        seen[:] = False
        end = ends[row]
        for place in range(ends[row - 1] if row else 0, end):
            if not is_asked[wording[place]]:
                continue
            for number in range(len(asked)):
                if asked[number] == wording[place]:
                    seen[0, number] = True
                    if number + 1 < len(asked) and place + 1 < end:
                        seen[1, number] |= asked[number + 1] == wording[place + 1]
        for number in range(len(asked)):
            found[0, index] += seen[0, number] * shares[number]
            if seen[1, number]:
                found[1, index] += min(shares[number], shares[number + 1])
    return found


@compiled
def echoes(turns: Array, wording: Array, ends: Array) -> Array:
    """For each run of rows, the share of the last one's keywords that those before it have."""
    found, marks = np.zeros(len(turns)), np.zeros(1 << 16, np.uint16)
    for index in range(len(turns)):
        for position, row in enumerate(turns[index]):
            if row < 0:
                continue
            start = ends[row - 1] if row else 0
            end = min(ends[row], start + _ECHO_TERMS)
            for place in range(start, end):
                if position < turns.shape[1] - 1:
                    marks[wording[place]] = index + 1
                elif marks[wording[place]] == index + 1:
                    found[index] += 1 / (end - start)
    return found


@compiled
def conversation_matches(
    wanted: Array, conversation: Array, spans: Array, row: Array, shares: Array, facts: Array
) -> Array:
    """For each wanted conversation (sorted), the share of the query that its facts cover.

    A term that n of them hold counts n / (n + 1) of its share.
    """
    maybe = np.zeros(1 << 12, np.bool_)
    maybe[wanted & 0xFFF] = True
    found, holders = np.zeros(len(wanted)), np.zeros(len(wanted))
    for number in range(len(spans)):
        holders[:] = 0
        for start, end in spans[number]:
            for owner in row[start:end]:
                code = conversation[owner]
                if maybe[code & 0xFFF] and code and owner < len(facts) and facts[owner]:
                    index = np.searchsorted(wanted, code)
                    if index < len(wanted) and wanted[index] == code:
                        holders[index] += 1
        for index in range(len(wanted)):
            found[index] += shares[number] * holders[index] / (holders[index] + 1)
    return found


@compiled
def holding(rows: Array, spans: Array, row: Array, shares: Array) -> Array:
    """For each row, the summed shares of the terms that it holds."""
    found = np.zeros(len(rows))
    for number in range(len(spans)):
        for start, end in spans[number]:
            if start < end:
                for index, wanted in enumerate(rows):
                    place = start + np.searchsorted(row[start:end], wanted)
                    found[index] += shares[number] * (place < end and row[place] == wanted)
    return found
