"""What the gateway answers and logs when a caller leaves, or when it fails itself."""

import asyncio
import json
import logging
import os
import socket
import struct
import subprocess

import pytest

from reverie.client.client import Client
from reverie_engine.serving.tokens import Tokens
from servers import REVERIE, wait_until_ready

SECRET = "Ada has diabetes"
ACCEPT = {"accept": "application/json, text/event-stream"}
LEGACY = ACCEPT | {"mcp-protocol-version": "2025-06-18"}
MODERN = ACCEPT | {
    "mcp-protocol-version": "2026-07-28",
    "mcp-method": "tools/call",
    "mcp-name": "list",
}


def tool_call(headers):
    params = {"name": "list", "arguments": {"agent": "ada"}}
    if headers is MODERN:
        params["_meta"] = {
            "io.modelcontextprotocol/protocolVersion": MODERN["mcp-protocol-version"],
            "io.modelcontextprotocol/clientCapabilities": {},
        }
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def post(path, body, headers):
    data = json.dumps(body)
    fields = {"host": "localhost", "content-type": "application/json", "content-length": len(data)}
    lines = "".join(f"{name}: {value}\r\n" for name, value in (fields | headers).items())
    return f"POST {path} HTTP/1.1\r\n{lines}\r\n{data}".encode()


def reset(writer):
    linger = struct.pack("ii", 1, 0)
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    writer.transport.abort()


async def test_a_client_that_leaves_logs_nothing(url, bus):
    address = "127.0.0.1", int(os.environ["REVERIE_HTTP_PORT"])
    asked = await bus.nats.subscribe("KANNAKA.api.ada.list")
    view = {"seq": 1, "at": "2026-01-01T00:00:00Z"}
    reply = json.dumps({"memories": [], "cursor": None, "view": view}).encode()
    calls = [post("/api/agents/ada/list", {}, {})]
    calls += [post("/mcp", tool_call(headers), headers) for headers in (LEGACY, MODERN)]
    upload = post("/api/files", "data", {"content-type": "application/octet-stream"})
    gateway = await asyncio.create_subprocess_exec(
        *REVERIE, "serve", "gateway", "--nats-url", url, stderr=subprocess.PIPE
    )
    try:
        await wait_until_ready(url, "gateway")
        for request in (*calls, upload):  # in the middle of the body
            _, writer = await asyncio.open_connection(*address)
            writer.write(request[:-1])
            await asyncio.sleep(0.05)
            writer.close()
        for request in (*calls, calls[0] * 2):  # while the service works; the last is pipelined
            _, writer = await asyncio.open_connection(*address)
            writer.write(request)
            question = await asked.next_msg(10)
            reset(writer)
            await asyncio.sleep(0.05)
            await question.respond(reply)
        for path in ("/openapi.json", "/page/sky.js"):  # in the middle of the reply
            reader, writer = await asyncio.open_connection(*address)
            writer.write(f"GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n".encode() * 100)
            assert b"200" in await reader.readline()
            reset(writer)
        await wait_until_ready(url, "gateway")
    finally:
        gateway.terminate()
        _, logged = await gateway.communicate()
    assert logged.decode() == ""


def fail(*_, **__):
    raise ValueError(SECRET)


@pytest.fixture
def logged(capsys, caplog):
    """Gives our own log and the libraries', as one text."""
    return lambda: "".join(capsys.readouterr()) + caplog.text


async def test_an_unexpected_error_is_json_and_quotes_nothing(http, monkeypatch, logged):
    monkeypatch.setattr(Client, "forward", fail)
    monkeypatch.setattr(Client, "call", fail)
    monkeypatch.setattr(Tokens, "grant_for", fail)
    for reply in (
        await http.post("/api/agents/ada/list", json={}),
        await http.get("/api/agents"),
        await http.post("/mcp", headers={"authorization": "Bearer any"}),
    ):
        assert (reply.status_code, reply.json()["error"]["code"]) == (500, "internal")
        assert SECRET not in reply.text and reply.headers["cache-control"] == "no-store"
    for headers in (LEGACY, MODERN):
        reply = await http.post("/mcp", json=tool_call(headers), headers=headers)
        assert reply.json()["error"]["data"] == {"code": "internal"}
        assert SECRET not in reply.text
    text = logged()
    assert text.count("ValueError at ") == 5 and SECRET not in text
    assert 'status="500",verb="list"' in (await http.get("/metrics")).text


async def test_a_librarys_log_line_quotes_nothing(http, capsys):
    try:
        fail()
    except ValueError:
        logging.getLogger("mcp.server").exception("handler for %r raised", SECRET)
    text = "".join(capsys.readouterr())
    assert "ValueError at " in text and SECRET not in text
