"""The loops that touch every row or posting, compiled by numba.

Dot products are taken in integers, so a row's score does not depend on the rows around it.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic

from reverie.hrm.columns import Array

F = TypeVar("F", bound=Callable[..., Any])

BM25_SATURATION = 1.2
BM25_LENGTH = 0.75


def compiled(function: F) -> F:
    try:
        return cast(F, numba.njit(function, cache=True, nogil=True))
    except RuntimeError:  # no writable folder for the cache
        return cast(F, numba.njit(function, nogil=True))


def _popcount_typing(context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])


_popcount: Any = cast(Any, intrinsic)(_popcount_typing)


@compiled
def term_spans(wanted: Array, segment_end: Array, term: Array, term_end: Array) -> Array:
    """For each wanted term and each segment, where its postings start and end."""
    spans = np.zeros((len(wanted), len(segment_end), 2), np.int64)
    start = 0
    for segment, end in enumerate(segment_end):
        for number, code in enumerate(wanted):
            index = start + np.searchsorted(term[start:end], code)
            if index < end and term[index] == code:
                spans[number, segment, 0] = term_end[index - 1] if index else 0
                spans[number, segment, 1] = term_end[index]
        start = end
    return spans


@compiled
def bm25(
    spans: Array, row: Array, count: Array, length: Array, facts: Array
) -> tuple[Array, Array]:
    """Every row's score, and each term's weight. Only the facts enter the statistics."""
    size = len(facts)
    documents = total_length = 0
    for index in range(size):
        documents += facts[index]
        total_length += facts[index] * length[index]
    base = BM25_SATURATION * (1 - BM25_LENGTH)
    slope = BM25_SATURATION * BM25_LENGTH * max(documents, 1) / max(total_length, 1)
    scores, weights = np.zeros(size, np.float32), np.zeros(len(spans))
    for number in range(len(spans)):
        holders = 0
        for start, end in spans[number]:
            for posting in range(start, end):
                holders += row[posting] < size and facts[row[posting]]
        weight = weights[number] = np.log(1 + (documents - holders + 0.5) / (holders + 0.5))
        for start, end in spans[number]:
            for posting in range(start, end):
                owner, times = row[posting], count[posting]
                if owner < size:
                    damping = times + base + slope * length[owner]
                    scores[owner] += weight * times * (BM25_SATURATION + 1) / damping
    return scores, weights


@compiled
def _threshold(histogram: Array, wanted: int) -> int:
    """The highest bin that, with those above it, holds the wanted number; at least 1."""
    found = 0
    for level in range(len(histogram) - 1, 0, -1):
        found += histogram[level]
        if found >= wanted:
            return level
    return 1


@compiled
def top_scored(scores: Array, allowed: Array, wanted: int, ceiling: float) -> Array:
    """The allowed rows with the best positive scores: the wanted number, and their near ties."""
    per_level = np.float32(1022 / ceiling)
    histogram = np.zeros(1024, np.int64)
    rows, found = np.empty(len(scores) + 1, np.int32), 0
    for row in range(len(scores)):
        rows[found] = row
        found += (scores[row] > 0) & allowed[row]
    for row in rows[:found]:
        histogram[1 + int(scores[row] * per_level)] += 1
    lowest, kept = _threshold(histogram, wanted), 0
    for row in rows[:found]:
        rows[kept] = row
        kept += 1 + int(scores[row] * per_level) >= lowest
    return rows[:kept].copy()


@compiled
def nearest_by_signs(
    signs: Array, owner: Array, allowed: Array, query: Array, wanted: int
) -> Array:
    """The rows of at least the wanted number of allowed passages, by agreement of sign bits.

    `query` holds its own signs and two bit planes of its magnitudes, so a dimension that matters
    to it counts up to three times.
    """
    words, size = signs.shape[1], len(allowed)
    most = 3 * 64 * words + 1
    agreement = np.empty(len(signs), np.uint16)
    histogram = np.zeros(most + 1, np.int64)
    for passage in range(len(signs)):
        misses = np.uint64(0)
        for word in range(words):
            differs = signs[passage, word] ^ query[0, word]
            misses += _popcount(differs & query[1, word])
            misses += _popcount(differs & query[2, word]) << np.uint64(1)
        row = owner[passage]
        level = (most - np.int64(misses)) * (row < size and allowed[row])
        agreement[passage] = level
        histogram[level] += 1
    lowest = _threshold(histogram, wanted)
    rows, found = np.empty(histogram[lowest:].sum(), np.int32), 0
    for passage in range(len(signs)):
        if agreement[passage] >= lowest:
            rows[found] = owner[passage]
            found += 1
    return rows


@compiled
def best_cosines(
    rows: Array, first: Array, count: Array, slot: Array, codes: Array, scale: Array, query: Array
) -> Array:
    """For each row, its best passage's dot product with the int8 query; NaN if it has none."""
    best = np.full(len(rows), np.nan)
    for index, row in enumerate(rows):
        for passage in range(first[row], first[row] + count[row]):
            vector, total = codes[slot[passage]], np.int32(0)
            for dimension in range(len(query)):
                total = np.int32(total + np.int32(vector[dimension]) * np.int32(query[dimension]))
            cosine = total * scale[slot[passage]]
            if not cosine <= best[index]:
                best[index] = cosine
    return best
