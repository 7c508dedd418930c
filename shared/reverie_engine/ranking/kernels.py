"""The loops that touch every row or posting, compiled by numba.

Each row goes through the same instructions, so its score does not depend on the rows around it.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from reverie.protocol.times import DAY
from reverie_engine.hrm.columns import Array

F = TypeVar("F", bound=Callable[..., Any])
Words = tuple[np.uint64, ...]

BM25_SATURATION = 1.2
BM25_LENGTH = 0.75
MEANING_SCALE = 8  # a centred cosine of 1/8 is about one standard deviation

SIEVE = 0xFFF

_BLOCK = 2048
_AHEAD = 8
_CENTRE_SAMPLE = 256
_CENTRE_DOUBT = 8
# Where most memories say one thing, full centring would rank that very thing last.
_MAX_CENTRE = 0.5
_PLAIN_SHARE = 0.3
_MAX_DILUTION = 0.7
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
}


def compiled(function: F) -> F:
    try:
        return cast(F, numba.njit(function, cache=True, **_OPTIONS))
    except RuntimeError:  # no writable folder for the cache
        return cast(F, numba.njit(function, **_OPTIONS))


def _popcount_typing(context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])


def _prefetch_typing(context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        byte, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte, number, number, number])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [byte], kind)
        builder.call(prefetch, [builder.inttoptr(values[0], byte), number(0), number(2), number(1)])

    return numba.void(address), emit


_popcount: Any = cast(Any, intrinsic)(_popcount_typing)
_prefetch: Any = cast(Any, intrinsic)(_prefetch_typing)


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
def census(spans: Array, row: Array, length: Array, facts: Array) -> tuple[int, int, Array]:
    """The number of facts, their keywords in all, and how many hold each term."""
    size = len(facts)
    documents = total_length = 0
    for index in range(size):
        documents += facts[index]
        total_length += facts[index] * length[index]
    holders = np.zeros(len(spans), np.int64)
    for number in range(len(spans)):
        found = 0
        for start, end in spans[number]:
            for posting in range(start, end):
                found += row[posting] < size and facts[row[posting]]
        holders[number] = found
    return documents, total_length, holders


@compiled
def bm25(
    spans: Array, row: Array, count: Array, length: Array, weights: Array, mean_length: float
) -> Array:
    """The score of each row that has a length."""
    size = len(length)
    base = BM25_SATURATION * (1 - BM25_LENGTH)
    slope = BM25_SATURATION * BM25_LENGTH / mean_length
    scores = np.zeros(size, np.float32)
    for number, weight in enumerate(weights):
        for start, end in spans[number]:
            for posting in range(start, end):
                owner, times = row[posting], count[posting]
                if owner < size:
                    damping = times + base + slope * length[owner]
                    scores[owner] += weight * times * (BM25_SATURATION + 1) / damping
    return scores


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
def masked_max(scores: Array, mask: Array) -> float:
    """The largest score in the mask. Floats that are not negative order as their bits do."""
    bits, best = scores.view(np.int32), np.zeros(1, np.int32)
    largest = np.int32(0)
    for row in range(len(bits)):
        largest = max(largest, np.int32(bits[row] * mask[row]))
    best[0] = largest
    return float(best.view(np.float32)[0])


@compiled
def nearest_by_signs(
    signs: Array, owner: Array, allowed: Array, query: Words, low: Words, high: Words, wanted: int
) -> Array:
    """The rows of the allowed passages whose sign bits agree best with the query's, ties included.

    `low` and `high` are two bit planes of the query's magnitudes, so a dimension that matters to
    it counts up to three times.
    """
    words, size = len(query), len(allowed)
    most = 3 * 64 * words + 1
    histogram = np.zeros(most + 1, np.int64)
    rows, levels = np.empty(len(signs), np.int32), np.empty(len(signs), np.int32)
    block, flat = np.empty(_BLOCK, np.int32), signs.ravel()
    found, lowest = 0, 1
    for start in range(0, len(signs), _BLOCK):
        count = min(_BLOCK, len(signs) - start)
        bits = flat[start * words : (start + count) * words]
        for index in range(count):  # this loop alone, so that it is vectorised
            misses = np.uint64(0)
            for word in range(words):
                differs = bits[index * words + word] ^ query[word]
                misses += _popcount(differs & low[word])
                misses += _popcount(differs & high[word]) << np.uint64(1)
            block[index] = most - np.int64(misses)
        for index in range(count):
            if block[index] >= lowest:
                row = owner[start + index]
                if row < size and allowed[row]:
                    rows[found], levels[found] = row, block[index]
                    histogram[block[index]] += 1
                    found += 1
        lowest = _threshold(histogram, wanted)
    return rows[:found][levels[:found] >= lowest]


@compiled
def within(moments: Array, mask: Array, periods: Array) -> Array:
    """The rows of the mask whose moment is in a period, or in the week after it."""
    found = np.zeros(len(mask), np.bool_)
    for start, end in periods:
        for row in range(len(mask)):
            found[row] |= mask[row] & (moments[row] >= start) & (moments[row] < end + 7 * DAY)
    return found


@compiled
def nearness(moments: Array, periods: Array) -> Array:
    """1 inside a period. It falls more slowly after it, as things are told after they happen."""
    days = np.full(len(moments), np.inf)
    for start, end in periods:
        for index, moment in enumerate(moments):
            distance = max((start - moment) / 2, (moment - end + 1) / 7, 0) / DAY
            days[index] = min(days[index], distance)
    return np.exp(-days)


@compiled
def group_maxima(wanted: Array, group: Array, rows: Array, values: Array, mask: Array) -> Array:
    """For each wanted group (sorted), the largest value of its rows in the mask, and at least 0."""
    best, maybe = np.zeros(len(wanted)), sieve(wanted)
    for index, code in enumerate(group[rows]):
        if maybe[code & SIEVE] and mask[rows[index]]:
            place = np.searchsorted(wanted, code)
            if place < len(wanted) and wanted[place] == code:
                best[place] = max(best[place], values[index])
    return best


@compiled
def sieve(codes: Array) -> Array:
    """Marks by low bits, which rule out most other codes without a search."""
    marks = np.zeros(SIEVE + 1, np.bool_)
    marks[codes & SIEVE] = True
    return marks


@compiled
def centre(
    facts: Array, first: Array, count: Array, slot: Array, codes: Array, scale: Array
) -> Array:
    """The mean vector of an even sample of the facts, drawn towards zero when they are few."""
    step = max(1, int(np.count_nonzero(facts)) // _CENTRE_SAMPLE)
    total, taken, skip = np.zeros(codes.shape[1], np.float32), 0, 0
    for row in range(len(facts)):
        skip -= facts[row]
        if skip < 0:
            skip = step - 1
            if count[row]:
                place = slot[first[row]]
                for dimension in range(len(total)):
                    total[dimension] += codes[place, dimension] * scale[place]
                taken += 1
    total /= np.float32(taken + _CENTRE_DOUBT)
    total *= np.float32(min(1, _MAX_CENTRE / np.sqrt((total * total).sum() + 1e-12)))
    return total


@compiled
def closeness(
    rows: Array, first: Array, count: Array, slot: Array, codes: Array, scale: Array, axes: Array
) -> tuple[Array, Array]:
    """Each row's meaning score and plain similarity; NaN for a row with no vectors.

    `axes` are the centre, the centred query and the plain query. The meaning score is a soft mean
    of the passages' centred cosines, so mere length does not lift it, but it stays near the best.
    """
    meaning, similarity = np.full(len(rows), np.nan), np.full(len(rows), np.nan)
    middle, centred, plain = axes[0], axes[1], axes[2]
    offset, spread = (middle * centred).sum(), 1 + (middle * middle).sum()
    # The time goes in waiting for memory, so find the vectors first and ask for them ahead.
    addresses = np.zeros(len(rows) + _AHEAD, np.int64)
    for index, row in enumerate(rows):
        if row >= 0 and count[row]:
            place = slot[first[row]]
            addresses[index] = np.int64(codes.ctypes.data) + place * codes.shape[1]
            _prefetch(np.int64(scale.ctypes.data) + place * scale.itemsize)
    for index, row in enumerate(rows):
        ahead = addresses[index + _AHEAD]
        if ahead:
            for line in range(0, codes.shape[1] + 63, 64):
                _prefetch(ahead + line)
        if not addresses[index]:
            continue
        total, peak, best = 0.0, -np.inf, -1.0
        for passage in range(first[row], first[row] + count[row]):
            vector, size = codes[slot[passage]], scale[slot[passage]]
            to_middle = to_centred = to_plain = np.float32(0)
            for dimension in range(len(vector)):
                value = np.float32(vector[dimension])
                to_middle += value * middle[dimension]
                to_centred += value * centred[dimension]
                to_plain += value * plain[dimension]
            length = np.sqrt(max(spread - 2 * size * to_middle, 1e-4))
            cosine = (size * to_centred - offset) / length
            score = MEANING_SCALE * (cosine + _PLAIN_SHARE * (size * to_plain - cosine))
            total += np.exp(score) if count[row] > 1 else 0
            peak, best = max(peak, score), max(best, size * to_plain)
        if count[row] > 1:
            peak = max(np.log(total / count[row]), peak - _MAX_DILUTION)
        meaning[index], similarity[index] = peak, min(best, 1.0)
    return meaning, similarity
