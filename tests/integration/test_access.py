"""Credentials, TLS, and what `reverie auth` lets each user reach."""

import asyncio
import json
import subprocess

import pytest

import reverie
from reverie_engine.log import streams
from reverie_engine.log.bus import open_bus
from servers import LocalNats, cli, needs, services


@pytest.fixture
async def urls(tmp_path):
    """The URL of each user of a server that runs from `reverie auth`, with recall on it."""
    out = tmp_path / "auth.conf"
    first = await cli("", "auth", "--agent", "ada", "--out", out, "--json")
    passwords = json.loads((await cli("", "auth", "--agent", "bo", "--out", out, "--json")).stdout)[
        "passwords"
    ]
    assert passwords == passwords | json.loads(first.stdout)["passwords"]
    assert out.stat().st_mode & 0o077 == 0
    server = LocalNats(tmp_path)
    server.config.write_text('include "auth.conf"\n' + server.config.read_text())
    with server:
        found = {
            user: server.url.replace("//", f"//{user}:{word}@") for user, word in passwords.items()
        }
        async with services(found["services"], "recall", "substrate"):
            yield found | {"nobody": server.url}


async def test_an_agent_can_do_its_own_work(urls):
    async with reverie.connect(urls["agent-ada"], agent="ada") as ada:
        await ada.remember("Through the API")
        absorb = b'{"agent_id": "ada", "class_index": 1, "amplitude": 1}'
        await ada.connection.request("KANNAKA.events.substrate.absorb", absorb, 5, "JetStream")
        for subject in ("KANNAKA.events.ada.memory.remember", "KANNAKA.events.memory.ada.remember"):
            await ada.connection.request(subject, b'{"content": "As an event"}', 5, "JetStream")
        assert (await ada.stats()).count == 3
    async with reverie.connect(urls["application"]) as application:
        assert (await application.agents()).counts == {"ada": 3}
        assert len(await application.agent("ada").recall("event")) == 2
        assert (await application.substrate()).absorbs == 1
    refused = await cli(urls["nobody"], "agents", check=False)
    assert "credentials" in refused.stderr


async def test_an_agent_can_neither_see_nor_reach_another(urls):
    async with (
        open_bus(urls["agent-ada"]) as ada,
        reverie.connect(urls["agent-bo"], agent="bo") as bo,
    ):
        overheard = await ada.nats.subscribe(">")
        await ada.nats.flush()
        await bo.recall("secret", after_seq=(await bo.remember("Bo's secret")).seq)
        await cli(urls["services"], "events", "snapshot")
        await ada.nats.flush()
        assert overheard.pending_msgs == 0
        await overheard.unsubscribe()
        for subject in (
            "KANNAKA.api.bo.list",
            "KANNAKA.events.bo.memory.erase_all",
            "KANNAKA.events.memory.bo.erase_all",
            "KANNAKA.admin.agents",
            "KANNAKA.snapshots.bo.full",
            "platform.t3_memory.written.bo",
        ):
            with pytest.raises(reverie.Unavailable):
                await ada.request(subject, b"{}", 0.5, "")
        for stream in (streams.MEMORY, streams.T3, streams.SNAPSHOTS):
            for api in (f"STREAM.MSG.GET.{stream}", f"STREAM.PURGE.{stream}"):
                with pytest.raises(reverie.Unavailable):
                    await ada.jetstream(api, {"seq": 1}, timeout=0.5)
        assert (await bo.stats()).count == 1


async def test_an_agent_searches_another_only_by_its_grant(urls):
    async with (
        reverie.connect(urls["agent-ada"], agent="ada", timeout=1) as ada,
        reverie.connect(urls["agent-bo"], agent="bo") as bo,
    ):
        await bo.remember("Bo's secret")
        with pytest.raises(reverie.Forbidden):
            await ada.recall("secret", also=["bo"])
        for refused in (
            ada.agent("bo").share(["ada"]),
            ada.agent("bo").search_step("bo", {"query": "x"}, "", 0),
        ):
            with pytest.raises(reverie.Unavailable):
                await refused
        await bo.share(["ada"])
        assert (await ada.recall("secret", also=["bo"]))[0].agent == "bo"


@pytest.mark.parametrize(
    "target",
    [
        "KANNAKA.events.bo.memory.erase_all",
        "KANNAKA.api.bo.remember",
        f"$JS.API.STREAM.PURGE.{streams.MEMORY}",
    ],
)
async def test_a_reply_subject_cannot_be_turned_against_another(urls, target):
    async with (
        open_bus(urls["agent-ada"]) as ada,
        reverie.connect(urls["agent-bo"], agent="bo") as bo,
    ):
        await bo.remember("Bo's own")
        for subject in ("KANNAKA.events.ada.memory.remember", "KANNAKA.api.ada.identity"):
            await ada.send(subject, b'{"content": "Planted"}', reply=target)
        await asyncio.sleep(0.3)
        assert [memory.content for memory in (await bo.list()).memories] == ["Bo's own"]
        assert (await bo.stats()).seq == 1


async def test_a_token_and_mutual_tls_work_for_services_client_and_commands(tmp_path, monkeypatch):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = [
        needs("openssl"),
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=test",
    ]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
    tls = f'tls {{ cert_file: "{cert}", key_file: "{key}", ca_file: "{cert}", verify: true }}'
    with LocalNats(tmp_path / "nats", f'{tls}\nauthorization {{ token: "sesame" }}\n') as server:
        assert "certificate" in (await cli(server.url, "agents", check=False)).stderr
        for name, path in {"CA": cert, "CERT": cert, "KEY": key}.items():
            monkeypatch.setenv(f"REVERIE_NATS_{name}", str(path))
        wrong = await cli(server.url.replace("//", "//hunter2@"), "agents", check=False)
        assert "credentials" in wrong.stderr and "hunter2" not in wrong.stderr
        with_token = server.url.replace("//", "//sesame@")
        given = reverie.Credentials(token="sesame")
        async with (
            services(with_token, "recall"),
            reverie.connect(server.url, agent="a", credentials=given) as a,
        ):
            await a.remember("Over TLS")
            exported = await cli(
                server.url, "export", "--agent", "a", env={"REVERIE_NATS_TOKEN": "sesame"}
            )
            assert "Over TLS" in exported.stdout
            assert "sesame" not in (await cli(with_token, "status", check=False)).stdout
