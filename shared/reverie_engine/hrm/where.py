"""Conditions on metadata.

A key gets a column the first time that it is asked about, and keeps it while it stays in use. So
writes pay nothing for metadata, and a filter costs one comparison a row.
"""

import operator
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np

from reverie.protocol.errors import InvalidInput
from reverie.protocol.limits import check_nested
from reverie_engine.hrm.columns import Array, Column, Table
from reverie_engine.hrm.rows import HAS_METADATA, Rows
from reverie_engine.hrm.tables import Cache, Hrm

MAX_CONDITIONS = 64

_ORDERINGS: dict[str, Callable[[Any, Any], Any]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
_VALUES_A_STEP, _BYTES_A_STEP = 2000, 256 << 10
_ABSENT = 0


class _Field(Table):
    """One key's value in every row, as a code into the distinct values."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._codes = Column("i")
        self._code_of: dict[object, int] = {None: _ABSENT}
        self._numbers = Column("d")  # for each code; NaN unless it is a number
        self._numbers.append(np.nan)
        self._strings: tuple[Array, Array] | None = None

    def __len__(self) -> int:
        return len(self._codes)

    def extend(self, count: int, metadata: dict[int, dict[str, Any]]) -> None:
        """Takes in that many rows, given the metadata of those that have any, by offset."""
        codes = np.full(count, _ABSENT, np.int32)
        for offset, own in metadata.items():
            value = _identity(_lookup(own, self._key))
            if value not in self._code_of:
                self._code_of[value] = len(self._code_of)
                self._numbers.append(_as_float(value))
                self._strings = None
            codes[offset] = self._code_of[value]
        self._codes.extend(codes)

    def among(self, values: list[Any]) -> Array:
        codes = [self._code_of.get(_identity(value), -1) for value in values]
        passes = np.zeros(len(self._code_of) + 1, bool)  # the last stands for unknown values
        passes[codes] = True
        return passes.take(self._codes.view())

    def ordered(self, name: str, bound: object) -> Array:
        """Numbers compare with numbers, and strings with strings. Nothing else matches."""
        compare = _ORDERINGS[name]
        if isinstance(bound, str):
            codes, strings = self._string_values()
            passes = np.zeros(len(self._code_of), bool)
            passes[codes] = compare(strings, bound)
        elif isinstance(bound, int | float) and not isinstance(bound, bool):
            numbers, limit = self._numbers.view(), _as_float(bound)
            passes = compare(numbers, limit)
            if abs(limit) >= 2**53:  # floats cannot tell such integers apart
                values = list(self._code_of)
                for code in np.flatnonzero(numbers == limit).tolist():
                    passes[code] = compare(values[code], bound)
        else:
            raise InvalidInput(f"where: {name} takes a number or a string")
        return passes.take(self._codes.view())

    def _string_values(self) -> tuple[Array, Array]:
        if self._strings is None:
            found = {text: code for text, code in self._code_of.items() if isinstance(text, str)}
            self._strings = (
                np.array(list(found.values()), np.intp),
                np.array(list(found), np.dtypes.StringDType()),
            )
        return self._strings


class _Fields(Cache):
    def __init__(self) -> None:
        self.by_key: dict[str, _Field] = {}  # the least recently used first

    def keep(self, fields: dict[str, _Field]) -> None:
        older = [(key, field) for key, field in self.by_key.items() if key not in fields]
        self.by_key = dict([*older, *fields.items()][-MAX_CONDITIONS:])

    def size(self) -> int:
        return sum(field.size() for field in self.by_key.values())


def matching(hrm: Hrm, condition: dict[str, Any]) -> Array:
    """For each row, whether its metadata meets the condition."""
    for _ in preparing(hrm, condition):
        pass
    return _Evaluation(hrm.cache(_Fields).by_key).clause(condition)


def preparing(hrm: Hrm, condition: dict[str, Any]) -> Iterator[None]:
    """Builds the condition's columns a step at a time: a million rows take over a second.

    When it ends they are all in the cache, whatever was asked between its steps.
    """
    check_nested(condition, "where")
    keys = dict.fromkeys(_keys(condition))
    if len(keys) > MAX_CONDITIONS:
        raise InvalidInput(f"where: more than {MAX_CONDITIONS} conditions")
    cache = hrm.cache(_Fields)
    fields = {key: cache.by_key[key] if key in cache.by_key else _Field(key) for key in keys}
    cache.keep(fields)  # so that requests for the same keys share the work
    while (start := min(map(len, fields.values()), default=len(hrm.rows))) < len(hrm.rows):
        _step(hrm.rows, start, list(fields.values()))
        yield
    cache.keep(fields)


def _step(rows: Rows, start: int, fields: list[_Field]) -> None:
    """Extends the fields that stand at `start`. Each row is decoded once for all of them."""
    behind = [field for field in fields if len(field) == start]
    ends = rows.records.ends.values
    end = min(
        start + _VALUES_A_STEP // len(behind),
        bisect_right(ends, ends[start] + _BYTES_A_STEP),
        *(len(field) for field in fields if len(field) > start),
    )
    offsets = np.flatnonzero(rows.flags.view()[start:end] & HAS_METADATA).tolist()
    metadata = {offset: rows.record(start + offset).metadata for offset in offsets}
    for field in behind:
        field.extend(end - start, metadata)


def _keys(condition: dict[str, Any]) -> Iterator[str]:
    """The condition may still be invalid."""
    clauses = [condition]
    for clause in clauses:
        for key, value in clause.items():
            if not key.startswith("$"):
                yield key
            elif isinstance(value, list):
                clauses += (inner for inner in value if isinstance(inner, dict))


class _Evaluation:
    def __init__(self, fields: dict[str, _Field]) -> None:
        self._fields = fields
        self._conditions = 0

    def clause(self, clause: object) -> Array:
        if not isinstance(clause, dict) or not clause:
            raise InvalidInput("where: each condition is an object with at least one key")
        return _every([self._entry(key, value) for key, value in clause.items()])

    def _entry(self, key: str, value: object) -> Array:
        if key in ("$and", "$or"):
            if not isinstance(value, list) or not value:
                raise InvalidInput(f"where: {key} takes a list of conditions")
            masks = [self.clause(clause) for clause in value]
            return _every(masks) if key == "$and" else ~_every([~mask for mask in masks])
        if key.startswith("$"):
            raise InvalidInput(f"where: {key[:40]!r} is not $and, $or or a metadata key")
        if isinstance(value, dict) and (not value or any(name.startswith("$") for name in value)):
            if not value:
                raise InvalidInput(f"where: the condition on {key[:40]!r} is empty")
            return _every([self._compare(key, name, operand) for name, operand in value.items()])
        return self._compare(key, "$eq", value)

    def _compare(self, key: str, name: str, operand: object) -> Array:
        self._conditions += 1
        if self._conditions > MAX_CONDITIONS:
            raise InvalidInput(f"where: more than {MAX_CONDITIONS} conditions")
        if name in _ORDERINGS:
            return self._fields[key].ordered(name, operand)
        if name in ("$eq", "$ne"):
            equal = self._fields[key].among([operand])
            return equal if name == "$eq" else ~equal
        if name != "$in":
            known = " ".join(["$eq", "$ne", *_ORDERINGS, "$in"])
            raise InvalidInput(f"where: unknown operator {name[:40]!r}; use one of {known}")
        if not isinstance(operand, list):
            raise InvalidInput("where: $in takes a list")
        return self._fields[key].among(operand)


def _every(masks: list[Array]) -> Array:
    result = masks[0]
    for mask in masks[1:]:
        result &= mask
    return result


def _lookup(metadata: dict[str, Any], key: str) -> object:
    """The key's value. A key that is not there as written is read as a dotted path."""
    if key in metadata:
        return metadata[key]
    value: object = metadata
    for part in key.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value


def _identity(value: object) -> object:
    """A hashable that is equal exactly when the JSON values are: 1 is 1.0, but is not true."""
    if isinstance(value, bool | list | dict):
        return msgspec.json.encode(value, order="sorted")
    return value


def _as_float(value: object) -> float:
    if not isinstance(value, int | float):
        return np.nan
    return float(max(min(value, 1e308), -1e308))
