from contextlib import AsyncExitStack
from urllib.parse import quote

import pytest

import reverie
from notes import NOTES
from reverie_engine import settings
from reverie_engine.serving.sharding import Shard
from reverie_engine.serving.tokens import Tokens
from servers import cli, everything_stored, services, wait_until_ready
from steps import erasures_finished

OWN = ["I prefer tea without sugar", "My laptop is a ThinkPad"]


@pytest.fixture(params=[1, 2], ids=["one shard", "two shards"])
async def proj(request, url, monkeypatch):
    """`kb` shares with `proj`, and `merged` has the memories of both."""
    assert Shard(1, 2).holds("proj") != Shard(1, 2).holds("kb")
    async with AsyncExitStack() as stack:
        for number in range(1, request.param + 1):
            monkeypatch.setenv("REVERIE_SHARD", f"{number}/{request.param}")
            await stack.enter_async_context(services(url, "recall", ready=False))
            await wait_until_ready(url, f"recall.{number}-of-{request.param}")
        client = await stack.enter_async_context(reverie.connect(url, agent="proj"))
        common = [text for text, _ in NOTES]
        for agent, texts in (("proj", OWN), ("kb", common), ("merged", OWN + common)):
            notes = [
                {"content": t, "memory_id": f"m{n}", "ts": "2026-01-01"}
                for n, t in enumerate(texts)
            ]
            written = await client.agent(agent).remember_many(notes)
            await client.agent(agent).stats(after_seq=written.seq)
        await client.agent("kb").share(["proj"])
        yield client


async def test_scores_are_those_of_one_store_with_all_the_memories(proj):
    for query in ["how do I take my tea?", "which laptop?", *(query for _, query in NOTES[:8])]:
        together, merged = (
            await proj.recall(query, 3, also=["kb"]),
            await proj.agent("merged").recall(query, 3),
        )
        assert together[0].content == merged[0].content
        assert together[0].score == pytest.approx(merged[0].score, abs=0.03)
        assert together[0].agent == ("proj" if together[0].content in OWN else "kb")


async def test_the_view_repeats_and_revoking_counts_at_once(proj):
    kb, query = proj.agent("kb"), NOTES[0][1]
    first = await proj.recall(query, also=["kb"])
    await kb.forget(first[0].memory_id)
    await proj.remember(NOTES[0][0])
    again = await proj.recall(query, also=["kb"], as_of_seq=first.view.seq, at=first.view.at)
    assert again.results == first.results
    assert (await proj.recall(query, also=["kb"], as_of="2026-02-01"))[0].agent == "kb"
    assert not await proj.recall(query, also=["kb"], as_of="2025-01-01")
    await kb.share([])
    await kb.rollback(to_seq=first.view.seq)
    for asked in ({"also": ["kb"], "as_of_seq": first.view.seq}, {"also": ["nobody"]}):
        with pytest.raises(reverie.Forbidden):
            await proj.recall(query, **asked)
    await kb.share(["*"])
    assert await proj.agent("new").recall(query, also=["kb"])


async def test_a_pack_says_whose_each_line_is(url, proj):
    async with services(url, "express"):
        pack = await proj.express(f"{NOTES[0][1]} And my tea?", also=["kb"])
    assert 'id "m0" in "kb"' in pack.text and 'id "m0": "I prefer tea' in pack.text


async def test_a_token_reaches_another_agent_only_by_a_grant(http, memory):
    def token(name, agent, *rights):
        made = Tokens(settings.data_dir()).create(name, [agent], list(rights))
        return {"authorization": f"Bearer {made}"}

    async def status(agent, verb, headers, **body):
        return (
            await http.post(f"/api/agents/{agent}/{verb}", json=body, headers=headers)
        ).status_code

    await memory.remember("A secret")
    bo, writer = token("bo", "bo", "read", "write"), token("writer", "ada", "write")
    assert await status("bo", "recall", bo, query="secret", also=["ada"]) == 403
    assert await status("ada", "share", bo, readers=["bo"]) == 403
    assert await status("ada", "share", writer, readers=["bo"]) == 403
    assert await status("ada", "search_step", bo) == 404
    assert await status("bo", "retention", bo) == 200
    assert await status("bo", "retention", bo, keep_memories="1s") == 403
    await memory.share(["bo"])
    assert await status("bo", "recall", bo, query="secret", also=["ada"]) == 200
    assert await status("ada", "list", bo) == 403


async def test_a_users_name_is_kept_until_all_is_erased(local_nats, url, bus, http, memory):
    name = "zoë/q@example.com"
    zoe = memory.agent(user=name)
    await zoe.recall("a read")
    assert (await memory.agents()).agents == []
    path = f"/api/users/{quote(name, safe='')}/remember"
    (await http.post(path, json={"content": "Hello"})).raise_for_status()
    assert (await zoe.stats()).count == 1 and name in (await cli(url, "agents")).stdout
    assert (await http.get("/api/agents")).json()["names"] == {zoe.agent_id: name}
    async with services(url, "replay"):
        await zoe.erase(all=True)
        await erasures_finished(zoe)
    assert (await memory.agents()).names == {}
    assert b"q@example.com" not in await everything_stored(bus, local_nats.store)
    await zoe.remember("Back again")
    assert (await memory.agents()).names == {zoe.agent_id: name}


@pytest.mark.parametrize(
    "twice", ["--agent kb", "-k 1 --k 2", "--query other", "--explain --no-explain"]
)
async def test_an_option_that_takes_one_value_is_refused_twice(twice):
    done = await cli("", "recall", "x", "--agent", "proj", *twice.split(), check=False)
    assert done.returncode == 2 and "twice" in done.stderr
