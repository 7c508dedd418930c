import asyncio
import itertools
from typing import TypedDict

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.graph import StateGraph
from langgraph.store.base import BaseStore, GetOp, PutOp
from langgraph.store.memory import InMemoryStore
from langmem import (
    create_manage_memory_tool,
    create_memory_store_manager,
    create_search_memory_tool,
)

from reverie.langgraph import ReverieStore

ITEMS = [
    (("users", "ada"), "food", {"text": "Ada loves ramen", "score": 5, "about": {"kind": "food"}}),
    (("users", "ada"), "sport", {"text": "Ada rows on the river", "score": 2, "tags": ["a", "b"]}),
    (("users", "ada", "notes"), "n/1", {"score": 3.5, "about": {"kind": "work"}}),
    (("users", "adam"), "food", {"text": "Adam is vegan", "score": 1}),
    (("teams",), "k", {"score": 0, "empty": "", "nothing": None}),
]
CASES = [
    lambda s: s.get(("users", "ada"), "food"),
    lambda s: s.get(("teams",), "k"),
    lambda s: s.get(("teams",), "food"),
    lambda s: s.search(("users", "ada")),
    lambda s: s.search(("users", "ad")),
    lambda s: s.search((), limit=2, offset=1),
    lambda s: s.search(("users",), filter={"score": {"$gte": 2, "$lt": 5}}),
    lambda s: s.search(("users",), filter={"about": {"kind": "food"}}),
    lambda s: s.search(("users",), filter={"tags": ["a", "b"]}),
    lambda s: s.search(("users",), filter={"text": {"$ne": "Adam is vegan"}}),
    lambda s: s.list_namespaces(),
    lambda s: s.list_namespaces(prefix=("users", "*"), max_depth=2),
    lambda s: s.list_namespaces(suffix=("notes",)),
    lambda s: s.list_namespaces(limit=2, offset=1),
    lambda s: s.put(("users", "ada"), "food", {"text": "Ada loves udon", "score": 4}),
    lambda s: s.search(("users", "ada")),
    lambda s: s.delete(("users", "ada"), "sport"),
    lambda s: s.delete(("users", "ada"), "never there"),
    lambda s: s.batch([PutOp(("b",), "k", {"v": 1}), GetOp(("b",), "k")]),
    lambda s: s.search(()),
]


@pytest.fixture
async def store(url, memory):
    with ReverieStore.connect(url) as store:
        yield store


def plain(result):
    if isinstance(result, list):
        return [plain(one) for one in result]
    return (result.namespace, result.key, result.value) if hasattr(result, "key") else result


def outcomes(store):
    for item in ITEMS:
        store.put(*item)
    return [plain(case(store)) for case in CASES]


async def test_it_behaves_as_the_in_memory_store(store):
    assert await asyncio.to_thread(outcomes, store) == outcomes(InMemoryStore())


async def test_it_searches_by_meaning_inside_a_graph(store):
    class State(TypedDict):
        said: str
        found: list

    async def node(state: State, *, store: BaseStore):
        found = await store.asearch(("users", "ada"), query=state["said"], limit=1)
        await store.aput(("users", "ada"), state["said"], {"text": state["said"]})
        return {"found": [(item.value["text"], item.score > 0) for item in found]}

    graph = StateGraph(State).add_node(node).set_entry_point("node").compile(store=store)
    for said in ("I play the cello", "My sister is a pilot"):
        await graph.ainvoke({"said": said})
    assert (await graph.ainvoke({"said": "music"}))["found"] == [("I play the cello", True)]


async def test_an_item_keeps_its_creation_time_and_any_query_will_do(store):
    await store.aput(("a",), "k", {"text": "Ada rows"})
    first = await store.aget(("a",), "k")
    for text in ("Ada sculls", "Ada sails"):
        await store.aput(("a",), "k", {"text": text})
    for query in ("", "  ", "boats " * 5000):
        (item,) = await store.asearch(("a",), query=query)
        assert item.created_at == first.created_at < item.updated_at


async def test_an_item_lives_for_its_ttl_after_it_was_last_read(store):
    for key in ("read", "peeked"):
        await store.aput(("a",), key, {"v": 1}, ttl=3 / 60)
    await asyncio.sleep(1.5)
    read = await store.aget(("a",), "read")
    await store.aget(("a",), "peeked", refresh_ttl=False)
    await asyncio.sleep(1.6)
    (left,) = await store.asearch(("a",))
    assert (left.key, left.updated_at) == ("read", read.updated_at)


async def test_with_langmem(store):
    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    def answers():
        call = {"name": "Memory", "args": {"content": "Ada keeps bees"}, "id": "1"}
        yield AIMessage("", tool_calls=[call])
        yield from itertools.repeat(AIMessage("Nothing more"))

    place = {"namespace": ("memories",), "store": store}
    manager = create_memory_store_manager(Scripted(messages=answers()), **place)
    await manager.ainvoke({"messages": [{"role": "user", "content": "I keep bees. " * 2000}]})
    await create_manage_memory_tool(**place).ainvoke({"content": "Ada is vegan"})
    found = await create_search_memory_tool(**place).ainvoke({"query": "honey", "limit": 1})
    assert "Ada keeps bees" in found and len(await store.asearch(("memories",))) == 2
