"""Reverie as a LangGraph store. Install `reverie[langgraph]`."""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from langgraph.store import base

from reverie import BlockingClient, Memory, NotFound, Rejected, connect_blocking
from reverie.protocol.ids import derived_id
from reverie.protocol.views import MAX_K, as_query

_INDEXED = "langgraph:indexed"
_RENEWED_BELOW = 0.99  # of its time to live


class ReverieStore(base.BaseStore):
    """Each item is a memory of one agent, so it has a history and a past like any other.

    The value is kept in the memory's metadata, and shares its limits. The text that is searched is
    the value's strings, or those at the `index` paths of a put or of the store.
    """

    supports_ttl = True

    def __init__(
        self,
        memory: BlockingClient,
        *,
        index: list[str] | None = None,
        ttl: base.TTLConfig | None = None,
    ) -> None:
        self._memory, self._index, self.ttl_config = memory, index, ttl

    @classmethod
    @contextmanager
    def connect(
        cls,
        url: str | None = None,
        *,
        agent: str = "langgraph",
        index: list[str] | None = None,
        ttl: base.TTLConfig | None = None,
    ) -> Iterator["ReverieStore"]:
        with connect_blocking(url, agent=agent) as memory:
            yield cls(memory, index=index, ttl=ttl)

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
            if memory := self._get(op.namespace, op.key):
                self._refresh([memory] * op.refresh_ttl)
                return base.Item(**_fields(memory))
        elif isinstance(op, base.SearchOp):
            found = self._search(op)
            self._refresh(found * op.refresh_ttl)
            return [
                base.SearchItem(**_fields(one), score=getattr(one, "score", None)) for one in found
            ]
        elif isinstance(op, base.ListNamespacesOp):
            return self._namespaces(op)
        return None

    def _get(self, namespace: tuple[str, ...], key: str) -> Memory | None:
        with suppress(NotFound):
            return self._memory.get(_id(namespace, key)).memory
        return None

    def _refresh(self, memories: list[Memory]) -> None:
        """Each renewal is a version, so one that would add next to nothing is left out."""
        now = datetime.now(UTC)
        for memory in (one for one in memories if one.metadata.get("ttl") and one.expires_at):
            life = timedelta(minutes=memory.metadata["ttl"])
            if (memory.expires_at or now) < now + life * _RENEWED_BELOW:
                with suppress(Rejected, NotFound):  # it has ended since it was read
                    self._memory.revise(memory.memory_id, expires_at=now + life)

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
        now, before = datetime.now(UTC), self._get(op.namespace, op.key)
        metadata: dict[str, Any] = {
            "namespace": list(op.namespace),
            "key": op.key,
            "value": op.value,
        }
        if before:
            metadata["created_at"] = _fields(before)["created_at"].isoformat()
        if op.ttl:
            metadata["ttl"] = op.ttl
        self._memory.remember(
            text or f"[{op.key}]",
            memory_id=_id(op.namespace, op.key),
            tags=prefixes + [_INDEXED] * bool(text),
            metadata=metadata,
            expires_at=now + timedelta(minutes=op.ttl) if op.ttl else None,
        )

    def _search(self, op: base.SearchOp) -> list[Memory]:
        tags, where = [_tag(op.namespace_prefix)], dict(_conditions("value", op.filter or {}))
        wanted, found = op.offset + op.limit, dict[str, Memory]()
        if wanted and (query := as_query(op.query or "")):
            hits = self._memory.recall(
                query, min(wanted, MAX_K), tags=[*tags, _INDEXED], where=where
            )
            for reason in hits.degraded:  # a store's search has no place for it
                logging.getLogger(__name__).warning("the search may be incomplete: %s", reason)
            found = {hit.memory_id: hit for hit in hits}
        # With no query, or after the hits, come the other items in the order they were first put.
        others = self._each(wanted, tags, where)
        while len(found) < wanted and (memory := next(others, None)):
            found.setdefault(memory.memory_id, memory)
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
    """`occurred_at` is the time of the last put, since a renewal leaves it as it is."""
    own, updated = memory.metadata, memory.occurred_at
    created = datetime.fromisoformat(own["created_at"]) if "created_at" in own else updated
    times = {"created_at": created, "updated_at": updated}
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
