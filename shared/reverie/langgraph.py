"""Reverie as a LangGraph store. Install `reverie[langgraph]`."""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from langgraph.store import base

from reverie import BlockingClient, Memory, NotFound, connect_blocking
from reverie.protocol.ids import derived_id
from reverie.protocol.views import MAX_K

_INDEXED = "langgraph:indexed"


class ReverieStore(base.BaseStore):
    """Each item is a memory of one agent, so it has a history and a past like any other.

    The value is kept in the memory's metadata, and shares its limits. The text that is searched is
    the value's strings, or those at the `index` paths of a put or of the store.
    """

    def __init__(self, memory: BlockingClient, *, index: list[str] | None = None) -> None:
        self._memory, self._index = memory, index

    @classmethod
    @contextmanager
    def connect(
        cls, url: str | None = None, *, agent: str = "langgraph", index: list[str] | None = None
    ) -> Iterator["ReverieStore"]:
        with connect_blocking(url, agent=agent) as memory:
            yield cls(memory, index=index)

    def batch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        """As in `InMemoryStore`, a batch's reads do not see its own writes."""
        ops = list(ops)
        results = [self._read(op) for op in ops]
        for op in ops:
            if isinstance(op, base.PutOp):
                self._put(op)
        return results

    async def abatch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _read(self, op: base.Op) -> base.Result:
        if isinstance(op, base.GetOp):
            with suppress(NotFound):
                return base.Item(**_fields(self._memory.get(_id(op.namespace, op.key)).memory))
        elif isinstance(op, base.SearchOp):
            return self._search(op)
        elif isinstance(op, base.ListNamespacesOp):
            return self._namespaces(op)
        return None

    def _put(self, op: base.PutOp) -> None:
        if op.value is None:
            self._memory.forget(_id(op.namespace, op.key))
            return
        paths = self._index if op.index is None else op.index
        parts = (
            [text for path in paths for text in base.get_text_at_path(op.value, path)]
            if paths
            else _strings(op.value)
        )
        text = "" if paths is False else "\n".join(parts).strip()
        prefixes = [_tag(op.namespace[:depth]) for depth in range(len(op.namespace) + 1)]
        self._memory.remember(
            text or f"[{op.key}]",
            memory_id=_id(op.namespace, op.key),
            tags=prefixes + [_INDEXED] * bool(text),
            metadata={"namespace": list(op.namespace), "key": op.key, "value": op.value},
        )

    def _search(self, op: base.SearchOp) -> list[base.SearchItem]:
        tags, where = [_tag(op.namespace_prefix)], dict(_conditions("value", op.filter or {}))
        wanted, found = op.offset + op.limit, {}
        if op.query and wanted:
            hits = self._memory.recall(
                op.query, min(wanted, MAX_K), tags=[*tags, _INDEXED], where=where
            )
            for reason in hits.degraded:  # a store's search has no place for it
                logging.getLogger(__name__).warning("the search may be incomplete: %s", reason)
            found = {
                hit.memory_id: base.SearchItem(**_fields(hit), score=hit.score) for hit in hits
            }
        # With no query, or after the hits, come the other items in the order they were first put.
        others = self._each(wanted, tags, where)
        while len(found) < wanted and (memory := next(others, None)):
            found.setdefault(memory.memory_id, base.SearchItem(**_fields(memory)))
        return list(found.values())[op.offset :]

    def _namespaces(self, op: base.ListNamespacesOp) -> list[tuple[str, ...]]:
        every = {tuple(m.metadata["namespace"]) for m in self._each(10_000, [_tag(())], {})}
        conditions = op.match_conditions or ()
        matching = (own for own in every if all(_matches(own, one) for one in conditions))
        return sorted({own[: op.max_depth] for own in matching})[op.offset : op.offset + op.limit]

    def _each(self, size: int, tags: list[str], where: dict[str, Any]) -> Iterator[Memory]:
        cursor = None
        while True:
            page = self._memory.list(min(size, 10_000), cursor, "created", tags=tags, where=where)
            yield from page.memories
            if not (cursor := page.cursor):
                return


def _id(namespace: tuple[str, ...], key: str) -> str:
    return derived_id(f"langgraph/{msgspec.json.encode([namespace, key]).decode()}")


def _tag(prefix: tuple[str, ...]) -> str:
    """One for each run of whole segments, so that ("a",) never matches ("ab",)."""
    return f"langgraph:{derived_id(msgspec.json.encode(prefix).decode())}"


def _fields(memory: Memory) -> dict[str, Any]:
    own = memory.metadata
    times = {"created_at": memory.ts, "updated_at": memory.ts}
    return {"namespace": tuple(own["namespace"]), "key": own["key"], "value": own["value"]} | times


def _strings(value: object) -> list[str]:
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _strings(item)]
    return [value] if isinstance(value, str) else []


def _conditions(path: str, wanted: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in wanted.items():
        if isinstance(value, dict) and not any(name.startswith("$") for name in value):
            yield from _conditions(f"{path}.{key}", value)
        else:
            yield f"{path}.{key}", value


def _matches(namespace: tuple[str, ...], condition: base.MatchCondition) -> bool:
    size = len(condition.path)
    part = (
        namespace[:size] if condition.match_type == "prefix" else namespace[len(namespace) - size :]
    )
    return len(namespace) >= size and all(
        wanted in ("*", segment) for wanted, segment in zip(condition.path, part, strict=True)
    )
