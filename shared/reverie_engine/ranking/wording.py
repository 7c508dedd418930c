"""Keyword signals that need more than a row's BM25 score, for a shortlist.

Each gives a share from 0 to 1. Phrases and echoes compare 16 bits of each keyword's code, so a
rare collision counts as a match.
"""

import numpy as np

from reverie_engine.hrm.columns import Array
from reverie_engine.ranking.kernels import SIEVE, compiled, sieve

_ECHO_TERMS = 512  # of each text


@compiled
def phrases(rows: Array, wording: Array, ends: Array, asked: Array, shares: Array) -> Array:
    """For each row, the share of the query's weight that it has as adjacent pairs.

    `asked` is the query's keywords in order, and `shares` their parts of its weight.
    """
    found, seen = np.zeros(len(rows)), np.zeros(len(asked), np.bool_)
    maybe = sieve(asked)
    for index, row in enumerate(rows):
        seen[:] = False
        for place in range(ends[row - 1] if row else 0, ends[row] - 1):
            if maybe[wording[place] & SIEVE]:
                for n in range(len(asked) - 1):
                    seen[n] |= asked[n] == wording[place] and asked[n + 1] == wording[place + 1]
        for n in range(len(asked) - 1):
            found[index] += seen[n] * min(shares[n], shares[n + 1])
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
    maybe = sieve(wanted)
    found, holders = np.zeros(len(wanted)), np.zeros(len(wanted))
    for number in range(len(spans)):
        holders[:] = 0
        for start, end in spans[number]:
            for owner in row[start:end]:
                code = conversation[owner]
                if maybe[code & SIEVE] and code and owner < len(facts) and facts[owner]:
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
