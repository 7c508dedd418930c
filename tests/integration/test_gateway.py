"""HTTP and MCP."""

import asyncio
import json
import os
import shutil
import subprocess
import sys

import httpx
import httpx2
import mcp
import msgspec
import pytest
from mcp.client.streamable_http import streamable_http_client

from reverie.protocol.writes import Remember
from reverie_services import SERVICES
from reverie_services.cli.local import instance
from reverie_services.gateway import documents, guard
from reverie_services.gateway.app import Gateway
from servers import REVERIE, cli, services

EVERY_FIELD = {
    "content": 'Zoë\'s <b>tea</b>\n"cup" 茶',
    "importance": 0.75,
    "arousal": 0.25,
    "modality": "semantic",
    "source": "zoë",
    "conversation": "c 1",
    "tags": ["a", "b c"],
    "metadata": {"n": 1, "deep": {"list": [1.5, None, True]}},
    "occurred_at": "2026-01-02T03:04:05.000006Z",
    "expires_at": "2999-01-01T00:00:00Z",
    "simulated": True,
    "dreamed": True,
    "derived_from": ["x", "y"],
    "ts": "2026-02-03T04:05:06Z",
}


async def test_every_field_goes_through_every_interface(url, bus, memory, http):
    unread = {"event_id", "agent_id", "schema_version", "embedding", "embedding_model", "basis_seq"}
    unread |= {"supersedes", "similar"}
    assert {*EVERY_FIELD, "memory_id"} == set(Remember.__struct_fields__) - unread

    async def over_nats(verb, fields):
        reply = await bus.request(f"KANNAKA.api.ada.{verb}", json.dumps(fields).encode(), 5, "")
        return json.loads(reply.data)

    async def in_python(verb, fields):
        return msgspec.to_builtins(await getattr(memory, verb)(**fields))

    async def by_command(verb, fields):
        options = [
            f"--{name.replace('_', '-')}"
            + (
                ""
                if value is True
                else f"={value if isinstance(value, str) else json.dumps(value)}"
            )
            for name, value in fields.items()
        ]
        return json.loads((await cli(url, verb, "--agent", "ada", "--json", *options)).stdout)

    async def over_http(verb, fields):
        return (await http.post(f"/api/agents/ada/{verb}", json=fields)).json()

    async with mcp.Client(f"{http.base_url}/mcp?agent=ada") as session:

        async def over_mcp(verb, fields):
            return (await session.call_tool(verb, fields)).structured_content

        interfaces = (over_nats, in_python, by_command, over_http, over_mcp)
        for write in interfaces:
            await write("remember", EVERY_FIELD | {"memory_id": write.__name__})
        for read in interfaces:
            found = (await read("list", {"include_synthetic": True}))["memories"]
            assert len(found) == len(interfaces)
            assert all(memory == memory | EVERY_FIELD for memory in found), read.__name__


async def test_status_codes(http):
    await http.post("/api/agents/ada/remember", json={"content": "x", "memory_id": "m"})
    await http.post("/api/agents/ada/forget", json={"memory_id": "m"})
    for verb, body, status in [
        ("recall", {"k": 1}, 400),
        ("get", {"memory_id": "none"}, 404),
        ("shortlist", {}, 404),
        ("revise", {"memory_id": "m", "content": "y"}, 409),
        ("remember", {"content": "x" * 2**20}, 413),
        ("rules", {}, 503),
    ]:
        reply = await http.post(f"/api/agents/ada/{verb}", json=body)
        assert reply.status_code == status and reply.json()["error"]["message"], verb
    assert (await http.get("/api/agents")).json()["agents"] == ["ada"]
    assert (await http.get("/healthz")).json()["ok"]
    metrics = (await http.get("/metrics")).text
    for name in ("reverie_lag", "reverie_pending", "reverie_rejected", "latency_seconds_bucket"):
        assert name in metrics
    assert (
        "content"
        in (await http.get("/schemas/events.json")).json()["remember"]["$defs"]["RememberEvent"][
            "required"
        ]
    )


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "rebound.example"}, 403),
        ({"origin": "http://other.example"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"content-type": "text/plain"}, 415),
        ({"authorization": "Bearer wrong"}, 401),
    ],
)
async def test_other_sites_cannot_write_through_a_browser(http, memory, headers, status):
    reply = await http.post("/api/agents/ada/remember", json={"content": "x"}, headers=headers)
    assert (reply.status_code, (await memory.stats()).count) == (status, 0)


async def test_tokens_are_limited_to_their_agents_and_rights(url, memory, monkeypatch):
    monkeypatch.setattr(guard, "is_loopback", lambda _: False)  # as if it listened more widely
    for agent in ("ada", "team-a"):
        await memory.agent(agent).remember("x", memory_id="m")
    base = f"http://127.0.0.1:{os.environ['REVERIE_HTTP_PORT']}"
    async with services(url, "gateway"), httpx.AsyncClient(base_url=base) as http:
        first = (await cli(url, "token", "show")).stdout.strip()
        team = (
            await cli(url, "token", "create", "t", "--agents", "team-*", "--allow", "read")
        ).stdout.strip()

        async def status(token, path):
            headers = {"authorization": f"Bearer {token}"} if token else {}
            body = {"memory_id": "m"} | (
                {"dry_run": True} if path.endswith(("erase", "forget")) else {}
            )
            return (await http.post(f"/api/agents/{path}", json=body, headers=headers)).status_code

        assert await status(None, "ada/get") == (await http.post("/mcp")).status_code == 401
        assert await status(first, "ada/erase") == await status(team, "team-a/get") == 200
        for path in ("ada/get", "team-a/forget", "team-a/erase"):
            assert await status(team, path) == 403
        http.headers["authorization"] = f"Bearer {team}"
        assert (await http.get("/api/agents")).json()["agents"] == ["team-a"]
        for path in ("/metrics", "/api/rejected", "/api/hrm/replay?agent=ada"):
            assert (await http.get(path)).status_code == 403
        async with (
            httpx2.AsyncClient(headers={"authorization": f"Bearer {team}"}) as authorised,
            mcp.Client(streamable_http_client(f"{base}/mcp", http_client=authorised)) as session,
        ):
            assert not (await session.call_tool("list", {"agent": "team-a"})).is_error
            assert (await session.call_tool("list", {"agent": "ada"})).is_error
        await cli(url, "token", "revoke", "t")
        assert await status(team, "team-a/get") == 401


async def test_points_keep_their_places_as_time_moves(url, http):
    await cli(url, "import", "--sample", "--agent", "ada")
    now, then = [
        (await http.get("/api/hrm/replay", params={"agent": "ada"} | cut)).json()
        for cut in ({}, {"to": "2026-03-01T14:00Z"})
    ]
    places = [{node["id"]: (node["x"], node["y"]) for node in sky["nodes"]} for sky in (now, then)]
    shared = places[0].keys() & places[1].keys()
    assert (
        shared and len(places[1]) < len(places[0]) and then["source"] == "ada @ 2026-03-01T14:00Z"
    )
    assert all(places[0][name] == places[1][name] for name in shared)
    sample = (await http.post("/api/agents/ada/constellation", json={"limit": 5})).json()
    assert (len(sample["nodes"]), sample["sampled"], sample["total"]) == (5, True, len(places[0]))


async def test_the_schema_has_every_route(bus):
    described = documents.openapi()["paths"]
    for route in Gateway(bus, None)._app.routes:
        path = route.path.replace(":path", "").replace("{verb}", "recall")
        assert path in described or path in ("/", "/page")


async def test_schemathesis_finds_no_server_error(url, http):
    command = [shutil.which("schemathesis", path=os.path.dirname(sys.executable)), "run"]  # noqa: PTH120
    command += [f"{http.base_url}/openapi.json", "--checks", "not_a_server_error", "--seed", "1"]
    command += ["--max-examples", os.environ.get("EXAMPLES", "8"), "--phases", "fuzzing"]
    async with services(url, *(name for name in SERVICES if name not in ("recall", "gateway"))):
        done = await asyncio.to_thread(
            subprocess.run,
            command,
            capture_output=True,
            text=True,
            cwd=os.environ["REVERIE_DATA_DIR"],
        )
    assert done.returncode == 0, done.stdout[-6000:]


async def use_the_tools(session, **agent):
    tools = {tool.name: tool for tool in (await session.list_tools()).tools}
    assert (
        tools["recall"].annotations.read_only_hint and tools["forget"].annotations.destructive_hint
    )
    assert "erase" in tools["forget"].description and len(tools) == 9

    async def call(name, **fields):
        return await session.call_tool(name, fields | agent)

    written = (
        await call("remember", content="Ada lives in Porto", ts="2026-01-01")
    ).structured_content
    await call("revise", memory_id=written["memory_id"], content="Ada lives in Lisbon")
    assert "Porto" in (await call("recall", query="home", as_of="2026-02-01")).content[0].text
    assert "Lisbon" in (await call("express", query="where does Ada live?")).content[0].text
    assert (await call("forget", all=True)).is_error
    assert (await call("forget", memory_id=written["memory_id"])).structured_content["count"] == 1


async def test_mcp_over_http(url, http):
    async with services(url, "express"), mcp.Client(f"{http.base_url}/mcp") as session:
        await use_the_tools(session, agent="ada")


async def test_mcp_over_stdio_starts_its_own_instance(tmp_path):
    folder = tmp_path / "own"
    printed = await cli("", "mcp", "--agent", "ada", "--data-dir", folder, "--print-config")
    config = json.loads(printed.stdout)["mcpServers"]["reverie"]
    assert config["env"]["NATS_SERVER_BIN"].startswith("/")
    try:
        async with mcp.Client(mcp.StdioServerParameters(**config)) as session:
            assert not (found := instance.running(folder)) or not found.ready
            await use_the_tools(session)
        assert instance.running(folder).ready
    finally:
        await asyncio.to_thread(subprocess.run, [*REVERIE, "down", "--data-dir", folder])
