"""What a model is given and sends: MCP's tools, and Claude Code's hook."""

import asyncio
import json
import socket
import subprocess
from pathlib import Path

import mcp
import pytest

from reverie_engine.text.tokens import tokens
from servers import cli, services


@pytest.fixture
async def call(url, http):
    async with services(url, "express"):

        async def tool(name, query_string="", /, **arguments):
            async with mcp.Client(f"{http.base_url}/mcp?agent=ada{query_string}") as session:
                result = await session.call_tool(name, arguments)
            assert not result.is_error, result.content
            return result.structured_content or result.content[0].text

        yield tool


async def test_the_tool_list_is_short(http):
    async with mcp.Client(f"{http.base_url}/mcp") as session:
        listed = await session.list_tools()
    assert len(listed.model_dump_json(by_alias=True, exclude_none=True)) < 6000


async def test_strings_and_placeholders(call, memory):
    sent = {"tags": '["a","b"]', "importance": "0.8", "metadata": '{"n":1}', "expires_at": 0}
    await call("remember", content="Tom rows", memory_id="t", supersedes=[""], **sent)
    blanks = {"tags": "[]", "metadata": {}, "source": "", "occurred_at": "null"}
    await call("revise", memory_id="t", content="Tom sculls", **blanks)
    kept = (await memory.get("t")).memory
    assert (kept.tags, kept.importance, kept.metadata) == (["a", "b"], 0.8, {"n": 1})
    for k in ("5", 5.0, 0):
        found = await call("recall", query="Tom", k=k, allow_future="true", tags="a,b", as_of="")
        assert len(found["results"]) == 1


async def test_a_model_can_keep_its_memory_current(call, memory):
    old = await call("remember", content="Ada lives in Porto")
    await call("remember", content="The boiler was serviced")
    new = await call("remember", content="Ada lives in Lisbon")
    assert [one["memory_id"] for one in new["similar"]] == [old["memory_id"]]
    await call("supersede", memory_id=old["memory_id"], by=new["memory_id"])
    assert (await memory.get(old["memory_id"])).memory.superseded_by == new["memory_id"]


async def test_replies_keep_to_their_budget_and_pages_miss_nothing(call, memory):
    notes = [{"content": f"Bee note {n}. " + "Hives hum. " * 200} for n in range(90)]
    written = await memory.remember_many(notes)
    await memory.stats(after_seq=written.seq)
    seen, cursor = [], ""
    while cursor is not None:
        page = await call("list", cursor=cursor)
        assert tokens(json.dumps(page, ensure_ascii=False, separators=(",", ":"))) <= 4000
        seen, cursor = seen + [one["memory_id"] for one in page["memories"]], page.get("cursor")
    assert sorted(seen) == sorted(written.memory_ids)
    assert (await call("recall", query="bee", k=50))["truncated"]
    assert 0 < tokens(await call("express", query="bee hives", max_tokens="100")) <= 100


async def test_shared_agents_are_searched_too(call, memory):
    await memory.agent("kb").remember("Refunds take five days")
    await memory.agent("kb").share(["ada"])
    assert "five days" in await call("express", "&also=kb", query="how long do refunds take?")
    assert await call("express", "&also=kb") == "No memories."


async def test_a_configuration_holds_no_secret(url, tmp_path):
    variables = {"REVERIE_NATS_PASSWORD": "hunter2", "REVERIE_MODEL": "my/model"}
    printed = await cli(url, "mcp", "--user", "a@b.c", "--print-config", env=variables)
    entry = json.loads(printed.stdout)["mcpServers"]["reverie"]
    assert "hunter2" not in printed.stdout and entry["env"]["REVERIE_MODEL"] == "my/model"
    secrets = Path(entry["args"][entry["args"].index("--secrets") + 1])
    assert "hunter2" in secrets.read_text() and secrets.stat().st_mode & 0o077 == 0


async def hook(url, event, **fields):
    """Runs the printed command as Claude Code does, but with no environment."""
    printed = await cli(url, "hook", "--agent", "ada", "--print-config", "--timeout", "3")
    command = json.loads(printed.stdout)["hooks"][event][0]["hooks"][0]["command"]
    given = json.dumps({"hook_event_name": event, "session_id": "s"} | fields)
    done = await asyncio.to_thread(
        subprocess.run, command, shell=True, env={}, input=given, capture_output=True, text=True
    )
    assert done.returncode == 0
    return done


async def test_the_hook_stores_each_turn_once_and_gives_packs(url, memory, tmp_path):
    def line(role, text):
        entry = {"type": role, "uuid": text, "sessionId": "s", "message": {"content": text}}
        return json.dumps(entry) + "\n"

    path = tmp_path / "s.jsonl"
    path.write_text(line("user", "Always deploy with Nomad, never with Kubernetes."))
    async with services(url, "express"):
        for _ in range(2):  # the answer reaches the file only after the first stop
            done = await hook(url, "Stop", transcript_path=str(path), last_assistant_message="Ok.")
            assert (done.stdout, done.stderr, (await memory.stats()).count) == ("", "", 2)
            path.write_text(path.read_text() + line("assistant", "Ok."))
        assert "0 rows" in (await cli(url, "import", path, "--agent", "ada")).stdout
        for event, prompt in (("SessionStart", ""), ("UserPromptSubmit", "Deploy it. " * 2000)):
            output = json.loads((await hook(url, event, prompt=prompt)).stdout)[
                "hookSpecificOutput"
            ]
            assert output["hookEventName"] == event and "Nomad" in output["additionalContext"]


async def test_the_hook_never_fails_a_prompt():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"nats://127.0.0.1:{silent.getsockname()[1]}"
        done = await hook(url, "UserPromptSubmit", prompt="Hi")
    assert done.stdout == "" and "reverie hook" in done.stderr
    assert "not valid JSON" in (await cli(url, "hook", "--agent", "ada", stdin=b"?")).stderr
    assert (await cli(url, "hook", "--no-such-option", check=False)).returncode == 1


async def test_slips_and_a_missing_grant(call, memory):
    await call("remember", text="Kim rows", tags="['a', 'b']")
    found = await call("recall", "&also=kb", query="Kim", top_k=1000)
    assert found["results"][0]["tags"] == ["a", "b"] and "not shared" in found["degraded"][0]
