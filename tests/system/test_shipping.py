"""The ways that Reverie reaches people: a wheel, a git install, and containers."""

import asyncio
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
import yaml

from clusters import deployed_nats
from paths import ROOT
from reverie_services import SERVICES
from servers import CLEAN, compose_command, free_port, needs, run_cleanly, wait_until_ready

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())


def quick_start(reverie, cwd, env):
    run_cleanly(reverie, "import", "--sample", "--agent", "ada", cwd=cwd, env=env)
    ask = (reverie, "recall", "Where does Ada live?", "--agent", "ada", "-k", "1")
    assert "Lisbon" in run_cleanly(*ask, cwd=cwd, env=env)
    assert "Porto" in run_cleanly(*ask, "--as-of", "2026-03-01", cwd=cwd, env=env)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_outside_the_checkout(source, tmp_path):
    uv, package = needs("uv"), f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run_cleanly(uv, "build", "--wheel", "--out-dir", tmp_path, cwd=ROOT)
        (package,) = tmp_path.glob("*.whl")
    run_cleanly(uv, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run_cleanly(uv, "pip", "install", "--python", "env/bin/python", package, cwd=tmp_path)
    reverie, port = tmp_path / "env/bin/reverie", free_port()
    env = CLEAN | {
        "REVERIE_DATA_DIR": str(tmp_path / "data"),
        "REVERIE_HTTP_PORT": str(free_port()),
    }
    try:
        run_cleanly(reverie, "up", "--detach", "--port", port, cwd=tmp_path, env=env)
        quick_start(reverie, tmp_path, env | {"REVERIE_NATS_URL": f"nats://127.0.0.1:{port}"})
    finally:
        run_cleanly(reverie, "down", cwd=tmp_path, env=env)


@pytest.mark.parametrize("file", ["docker-compose.yml", *map(str, ROOT.glob("deploy/*.yml"))])
def test_compose_accepts_the_file(file):
    command = [*compose_command(), "-f", file, "--profile", "cli"]
    services = json.loads(run_cleanly(*command, "config", "--format", "json", cwd=ROOT))["services"]
    served = {own["command"][1] for own in services.values() if "serve" in (own["command"] or [])}
    assert served == set(SERVICES)
    ports = [port for own in services.values() for port in own.get("ports", [])]
    assert ports and all(port["host_ip"] == "127.0.0.1" for port in ports)


def build_like_the_dockerfile(folder):
    """Runs the build stage's steps in an empty folder, and returns the `reverie` they install."""
    stage = (ROOT / "deploy/Dockerfile").read_text().split("\nFROM ")[0]
    context, env = folder / "src", dict(CLEAN)
    context.mkdir()
    run_cleanly(sys.executable, "-m", "venv", "python", cwd=folder)
    env["PATH"] = f"{folder}/python/bin:/usr/bin:/bin"
    for instruction, rest in re.findall(r"^(ENV|COPY|RUN) (.*)", stage, re.MULTILINE):
        words = shlex.split(rest.replace("/opt/", f"{folder}/"))
        if instruction == "ENV":
            env |= dict(word.split("=") for word in words) | {"UV_COMPILE_BYTECODE": "0"}
        elif instruction == "COPY":
            assert all(f"!{name}\n" in (ROOT / ".dockerignore").read_text() for name in words[:-1])
            run_cleanly("cp", "-r", *words[:-1], context / words[-1], cwd=ROOT)
        else:
            run_cleanly(*words, cwd=context, env=env)
    shutil.rmtree(context)
    return folder / "reverie/bin/reverie"


def test_the_compose_services_run_as_processes(tmp_path):
    reverie, nats = build_like_the_dockerfile(tmp_path), deployed_nats(tmp_path / "nats")
    local = {"nats://nats:4222": nats.url, "/data": str(tmp_path), "0.0.0.0": "127.0.0.1"}

    def environment(service):
        given = COMPOSE["services"][service]["environment"].items()
        defaults = {name: re.sub(r"\$\{\w+:-(.*)\}", r"\1", value) for name, value in given}
        own = {name: local.get(value, value) for name, value in defaults.items()}
        path = f"{reverie.parent}:{ROOT / 'deploy'}:{os.defpath}"
        return CLEAN | own | {"REVERIE_HTTP_PORT": str(free_port()), "PATH": path}

    with nats, ExitStack() as processes:
        for name in SERVICES:
            command = [reverie, *COMPOSE["services"][name]["command"]]
            process = processes.enter_context(subprocess.Popen(command, env=environment(name)))
            processes.callback(process.terminate)
        asyncio.run(wait_until_ready(nats.url, *SERVICES))
        for name in SERVICES:
            health = COMPOSE["services"][name]["healthcheck"]["test"]
            assert name in run_cleanly(*health[1:], cwd=tmp_path, env=environment(name))
        quick_start(reverie, tmp_path, environment("cli"))
        run_cleanly(
            reverie, "events", "replay", "--agent", "ada", cwd=tmp_path, env=environment("cli")
        )
    assert (tmp_path / "ada.hrm").exists()


PUBLISHER = """
import { connect } from "@nats-io/transport-node";
const nats = await connect({ servers: process.argv[2] });
const send = async (subject, body) => (await nats.request(subject, JSON.stringify(body))).json();
const event = (id) => ({ event_id: id, agent_id: "ada", ts: new Date().toISOString() });
const kept = { ...event("1"), memory_id: "a", content: "Ada plays the cello", importance: 0.7 };
await send("KANNAKA.events.ada.memory.remember", kept);
await send("KANNAKA.events.ada.memory.remember", kept);
await send("KANNAKA.events.memory.ada.remember", { memory_id: "b", content: "T", ts: Date.now() });
await send("KANNAKA.events.ada.memory.forget", { ...event("2"), memory_id: "b" });
console.log(JSON.stringify(await send("KANNAKA.api.ada.recall", { query: "music" })));
await nats.close();
"""


async def test_the_official_javascript_client_works(url, memory, tmp_path):
    (tmp_path / "publish.mjs").write_text(PUBLISHER)
    run_cleanly(
        needs("npm"), "install", "--prefix", ".", "@nats-io/transport-node@3.4.0", cwd=tmp_path
    )
    printed = await asyncio.to_thread(run_cleanly, "node", "publish.mjs", url, cwd=tmp_path)
    assert [hit["memory_id"] for hit in json.loads(printed)["results"]] == ["a"]
    assert len((await memory.history("a")).versions) == 1
    assert (await memory.history("b")).versions[0].ended_by == "forget"
