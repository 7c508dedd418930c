"""Where the gateway has NATS credentials, nobody borrows them without a token."""

import asyncio
import os
import signal
import subprocess
from contextlib import asynccontextmanager

import httpx
import pytest

import reverie
from reverie.client.credentials import Credentials
from reverie_engine.serving.tokens import Tokens
from servers import LocalNats, cli, needs, services

ACCOUNTS = """accounts {
  REVERIE { jetstream: enabled, users: [{ user: services, password: word }] }
  GUESTS { users: [{ user: guest, password: word }] }
}
"""
GUARDED = [
    ("POST", "/api/agents/bo/list"),
    ("POST", "/api/files"),
    ("POST", "/api/files/any/list"),
    ("POST", "/mcp"),
    ("GET", "/api/agents"),
    ("GET", "/api/rejected"),
    ("GET", "/api/substrate"),
    ("GET", "/api/hrm/replay?agent=bo"),
    ("GET", "/metrics"),
]


@asynccontextmanager
async def gateway(url, *others):
    base = f"http://127.0.0.1:{os.environ['REVERIE_HTTP_PORT']}"
    async with services(url, "gateway", *others), httpx.AsyncClient(base_url=base) as http:
        yield http


async def statuses(http):
    return {(await http.request(method, path, json={})).status_code for method, path in GUARDED}


def as_services(url):
    return url.replace("//", "//services:word@")


async def test_with_accounts_only_a_token_reads_on_loopback(tmp_path, capsys):
    with LocalNats(tmp_path / "nats", ACCOUNTS) as server:
        url = as_services(server.url)
        async with gateway(url, "recall") as http, reverie.connect(url, agent="bo") as bo:
            await bo.remember("Bo's secret")
            assert await statuses(http) == {401}
            assert (await http.get("/healthz")).json() == {"ok": True}
            assert (await http.get("/", headers={"host": "rebound.example"})).status_code == 403
            advice = (await http.get("/api/agents")).text
            assert "--data-dir" in advice and "compose" not in advice
            assert f"reverie token show --data-dir {tmp_path / 'data'}" in capsys.readouterr().out

            token = (await cli("", "token", "show")).stdout.strip()
            http.headers["authorization"] = f"Bearer {token}"
            assert "Bo's secret" in (await http.post("/api/agents/bo/list", json={})).text
            assert (await http.get("/healthz")).json()["services"]["recall"]


@pytest.mark.parametrize(
    ("settings", "in_url", "variables"),
    [
        (ACCOUNTS, "", {"USER": "services", "PASSWORD": "word"}),
        (ACCOUNTS + "no_auth_user: guest\n", "services:word@", {}),
        ("authorization { token: word }\n", "word@", {}),
        ("authorization { token: word }\n", "", {"TOKEN": "word"}),
    ],
    ids=["user", "no_auth_user", "token in the URL", "token"],
)
async def test_each_form_of_credentials_counts(tmp_path, monkeypatch, settings, in_url, variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"REVERIE_NATS_{name}", value)
    with LocalNats(tmp_path / "nats", settings) as server:
        async with gateway(server.url.replace("//", f"//{in_url}")) as http:
            assert await statuses(http) == {401}


def test_a_creds_file_counts():
    assert Credentials(creds="services.creds").identify()


async def test_a_client_certificate_counts_and_an_authority_does_not(tmp_path, monkeypatch):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = [needs("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=a"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
    files = f'cert_file: "{cert}", key_file: "{key}", ca_file: "{cert}"'
    monkeypatch.setenv("REVERIE_NATS_CA", str(cert))
    with LocalNats(tmp_path / "open", f"tls {{ {files} }}\n") as server:
        async with gateway(server.url) as http:
            assert (await http.get("/metrics")).status_code == 200
    monkeypatch.setenv("REVERIE_NATS_CERT", str(cert))
    monkeypatch.setenv("REVERIE_NATS_KEY", str(key))
    with LocalNats(tmp_path / "closed", f"tls {{ {files}, verify: true }}\n") as server:
        async with gateway(server.url) as http:
            assert await statuses(http) == {401}


async def test_a_server_that_gains_users_finds_the_gateway_shut_already(local_nats):
    async with gateway(as_services(local_nats.url)) as http:
        assert await statuses(http) == {401}
        users = "authorization { users: [{ user: services, password: word }] }\n"
        local_nats.config.write_text(local_nats.config.read_text() + users)
        local_nats.process.send_signal(signal.SIGHUP)
        assert "credentials" in (await cli(local_nats.url, "agents", check=False)).stderr
        assert await statuses(http) == {401}


async def test_token_show_says_what_to_do_or_prints_the_chosen_token():
    assert "reverie token create" in (await cli("", "token", "show", check=False)).stderr
    chosen = await cli("", "token", "show", env={"REVERIE_HTTP_TOKEN": "sesame"})
    assert chosen.stdout == "sesame\n"


def test_a_token_is_private_whatever_was_left_in_the_folder(tmp_path):
    for name in ("first-token.part", "tokens.part"):
        (tmp_path / name).touch()
        (tmp_path / name).chmod(0o666)
    Tokens(tmp_path).ensure_one()
    for name in ("first-token", "tokens.json"):
        assert (tmp_path / name).stat().st_mode & 0o077 == 0
