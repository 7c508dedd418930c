"""The compose files: the settings that they forward, and their containers under a real engine."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import uuid
from contextlib import contextmanager, suppress

import httpx
import nats
import pytest
import yaml

from paths import ROOT
from servers import compose_command, free_port, needs, succeeds

SINGLE, CLUSTER = "docker-compose.yml", "deploy/cluster.yml"

NOT_FORWARDED = {
    "REVERIE_NATS_URL": "the file names its own servers, and the host's value is for its clients",
    "REVERIE_NATS_CREDS": "a path on the host",
    "REVERIE_NATS_CA": "a path on the host",
    "REVERIE_NATS_CERT": "a path on the host",
    "REVERIE_NATS_KEY": "a path on the host",
    "REVERIE_DATA_DIR": "a path on the host; containers use a volume",
    "REVERIE_IN_CONTAINER": "the image sets it",
    "REVERIE_REPLICAS": "it follows from the number of servers in the file",
    "REVERIE_SHARD": "it follows from the number of recall services in the file",
}
# These say where the gateway is published. Inside its container, it listens as it always does.
PUBLISHED = {"REVERIE_HTTP_HOST": "host_ip", "REVERIE_HTTP_PORT": "published"}
FOR_THE_SERVER = {"REVERIE_STORE_LIMIT"}


def documented_settings():
    """The variables in the table of settings, with its two abbreviations written out."""
    page = (ROOT / "docs/operations.md").read_text()
    table = page.split("## Settings\n")[1].split("\n## ")[0]
    first_column = " ".join(re.findall(r"^\|(.*?)\|", table, re.MULTILINE))
    jobs = re.findall(r"REVERIE_[A-Z]+_IDLE", (ROOT / "docs/dreams.md").read_text())
    names = []
    for name in re.findall(r"`(.*?)`", first_column):
        if name == "REVERIE_<JOB>_IDLE":
            names += jobs
        elif name.startswith("_"):
            names.append(names[-1].rpartition("_")[0] + name)
        else:
            names.append(name)
    return set(names)


@pytest.mark.parametrize("file", [SINGLE, CLUSTER])
def test_every_documented_setting_is_forwarded_or_has_a_reason(file):
    documented = documented_settings()
    special = {*NOT_FORWARDED, *PUBLISHED, *FOR_THE_SERVER}
    assert special < documented
    services = yaml.safe_load((ROOT / file).read_text())["services"]
    for name, service in services.items():
        forwarded = {
            variable
            for variable, value in service["environment"].items()
            if variable.startswith("REVERIE_") and value == f"${{{variable}:-}}"
        }
        expected = FOR_THE_SERVER if name.startswith("nats") else documented - special
        assert forwarded == expected, name
    (port,) = services["gateway"]["ports"]
    for variable, field in PUBLISHED.items():
        assert port[field].startswith(f"${{{variable}:-")


@pytest.mark.parametrize("file", [SINGLE, CLUSTER])
def test_every_service_checks_its_own_health(file):
    services = yaml.safe_load((ROOT / file).read_text())["services"]
    del services["cli"]
    for name, service in services.items():
        check = service["healthcheck"]["test"]
        if name.startswith("nats"):
            assert check[-1].endswith("/nats-health")
        else:
            assert check == ["CMD", "service-health", service["command"][1]]


def stand_in(folder, program, script):
    (folder / program).write_text(f"#!/bin/sh\n{script}\n")
    (folder / program).chmod(0o755)


@pytest.mark.parametrize(
    ("limit", "size"),
    [
        ("", 10**15),
        (" ", 10**15),
        ("20GB", 20 * 10**9),
        ("1.5 GiB", 3 * 2**29),
        ("512m", 512 * 10**6),
        ("2000000", 2 * 10**6),
        ("99999999TB", 10**15),
        ("20", None),
        ("-1GB", None),
        ("plenty", None),
    ],
)
def test_the_server_gets_the_store_limit_as_reverie_reads_sizes(limit, size, tmp_path):
    (tmp_path / "awk").symlink_to(needs("busybox"))  # the image has only BusyBox's programs
    stand_in(tmp_path, "nats-server", 'echo "$MAX_FILE_STORE" "$@"')
    done = subprocess.run(
        ["/bin/sh", ROOT / "deploy/nats-start", "--config"],
        env={"PATH": str(tmp_path), "REVERIE_STORE_LIMIT": limit},
        capture_output=True,
        text=True,
    )
    if size:
        assert done.stdout == f"{size} --config\n"
    else:
        assert (done.returncode, done.stdout) == (2, "")
        assert "REVERIE_STORE_LIMIT" in done.stderr


@pytest.mark.parametrize(("state", "healthy"), [("up", True), ("degraded", True), ("down", False)])
def test_a_degraded_service_is_healthy(state, healthy, tmp_path):
    table = f"nats    up\\nrecall  {state}  shard 2-of-2 is up"
    stand_in(tmp_path, "reverie", f"printf '{table}'; exit {int(state != 'up')}")
    done = subprocess.run(
        ["sh", ROOT / "deploy/service-health", "recall"],
        env={"PATH": f"{tmp_path}:{os.defpath}"},
    )
    assert (done.returncode == 0) == healthy


@pytest.mark.parametrize(
    ("error", "has_room", "ended"),
    [
        ("JetStream not enabled (10076)", True, True),  # a cluster's server after a full disk
        ("JetStream not enabled (10076)", False, False),
        ("JetStream has not established contact with a meta leader", True, False),
    ],
)
def test_a_server_that_turned_jetstream_off_is_ended_once_it_has_room(
    error, has_room, ended, tmp_path
):
    stand_in(tmp_path, "nc", f"echo '{json.dumps({'status': 'unavailable', 'error': error})}'")
    stand_in(tmp_path, "dd", "true" if has_room else "false")
    with subprocess.Popen(["sleep", "60"]) as server:
        done = subprocess.run(
            ["sh", ROOT / "deploy/nats-health", tmp_path, "8222", str(server.pid)],
            env={"PATH": f"{tmp_path}:{os.defpath}"},
        )
        with suppress(subprocess.TimeoutExpired):
            server.wait(5 if ended else 0.2)
        assert (done.returncode, server.poll() is not None) == (1, ended)
        server.kill()


class Project:
    """A copy of the checkout, with a project name, an image and ports that nothing else has."""

    def __init__(self, folder):
        self.name = f"reverie-test-{uuid.uuid4().hex[:8]}"
        self.command = [*compose_command(), "--project-name", self.name, "--file", SINGLE]
        self.folder, self.files = folder, folder / "files"
        self.image = f"{self.name}:local"
        self.nats_port, self.http_port = free_port(), free_port()
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("REVERIE_", "COMPOSE_"))
        } | {"REVERIE_HTTP_PORT": str(self.http_port)}

        self.files.mkdir()
        for name in ("deploy", "shared", "services"):
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__py*"))
        for name in (SINGLE, ".dockerignore", "pyproject.toml", "uv.lock", "README.md"):
            shutil.copy(ROOT / name, folder)
        text = (folder / SINGLE).read_text().replace("reverie:local", self.image)
        text = text.replace("127.0.0.1:4222:", f"127.0.0.1:{self.nats_port}:")
        # On the host's network, a build reaches whatever package sources the host does.
        text = text.replace("  dockerfile:", "  network: host\n  dockerfile:")
        (folder / SINGLE).write_text(text)

    def run(self, *command, **variables):
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    def compose(self, *arguments, **variables):
        return self.run(*self.command, *arguments, **variables)

    def up(self, **variables):
        # With the Hub's address closed, a service that needed a download would never be healthy.
        closed = {"HF_ENDPOINT": "http://127.0.0.1:9"}
        options = ["--detach", "--wait", "--wait-timeout", "300"]
        self.compose("up", *options, **closed, **variables)

    def cli(self, *arguments):
        return self.compose("run", "--rm", "-T", "--no-deps", "cli", *arguments)

    def as_root(self, *command):
        """Runs with `files/` mounted and no network. The tests' own user may not be root."""
        options = ["--rm", "--user", "root", "--network", "none", "-v", f"{self.files}:/files"]
        return self.run("docker", "run", *options, *command)

    def give_files_to(self, owner):
        self.as_root("--entrypoint", "chown", self.image, "-R", owner, "/files")

    def first_token(self):
        return self.compose("exec", "-T", "gateway", "reverie", "token", "show").strip()

    def ask(self, query, token):
        return httpx.post(
            f"http://127.0.0.1:{self.http_port}/api/agents/ada/recall",
            json={"query": query, "k": 1},
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=30,
            trust_env=False,
        )

    def publish(self, content):
        async def send():
            async with await nats.connect(f"nats://127.0.0.1:{self.nats_port}") as client:
                event = json.dumps({"content": content}).encode()
                await client.jetstream().publish("KANNAKA.events.ada.memory.remember", event)

        asyncio.run(send())


@contextmanager
def built(folder):
    if not succeeds("docker", "info"):
        pytest.skip("no Docker engine answers")
    project = Project(folder)
    config = json.loads(project.compose("--profile", "cli", "config", "--format", "json"))
    # The end of the test deletes these, so none may be a user's.
    assert all(own["name"].startswith(project.name) for own in config["volumes"].values())
    assert project.image == config["services"]["cli"]["image"]
    owner = f"{project.files.stat().st_uid}:{project.files.stat().st_gid}"
    project.compose("build", "cli")
    try:
        yield project
    finally:
        print(project.compose("logs", "--tail", "20"))  # shown if the test fails
        project.compose("--profile", "cli", "down", "--volumes")
        project.as_root("--entrypoint", "find", project.image, "/files", "-type", "f", "-delete")
        project.give_files_to(owner)
        project.run("docker", "image", "rm", project.image)


# One test, since the build and the start take minutes, and each worker would repeat them.
@pytest.mark.timeout(1800)
def test_the_containers_take_memories_replay_them_and_keep_them(tmp_path):
    with built(tmp_path) as project:
        project.up()
        project.cli("import", "--sample", "--agent", "ada")
        project.publish("Ada has a tortoise called Quill")

        token = project.first_token()
        assert project.ask("tortoise", None).status_code == 401
        assert "Quill" in project.ask("tortoise", token).text

        for owner in ("0:0", "1000:1000", "4321:8765"):
            check_that_a_replay_belongs_to(owner, project)

        # Whoever owns files/, the gateway can read what this writes.
        second = project.cli("token", "create", "second", "--agents", "ada", "--allow", "read")
        assert project.ask("tortoise", second.strip()).status_code == 200

        before = project.cli("export", "--agent", "ada")
        assert "Lisbon" in before and "Quill" in before
        project.compose("down")
        project.up(REVERIE_HTTP_TOKEN="chosen", REVERIE_STORE_LIMIT="2GB")
        # Background jobs may have added to it.
        assert project.cli("export", "--agent", "ada").startswith(before)
        assert "Lisbon" in project.ask("Where does Ada live?", token).text
        assert "Quill" in project.ask("tortoise", "chosen").text
        usage = project.compose("exec", "-T", "nats", "wget", "-qO-", "http://127.0.0.1:8222/jsz")
        assert json.loads(usage)["config"]["max_storage"] == 2 * 10**9

        check_that_health_means_serving(project)


def check_that_a_replay_belongs_to(owner, project):
    project.give_files_to(owner)
    project.cli("events", "replay", "--agent", "ada")
    found = project.as_root("--entrypoint", "stat", project.image, "-c", "%u:%g", "ada.hrm")
    assert found.strip() == owner
    # The query shares no word with the memory, so only the model can find it.
    ask = ("recall", "pet reptile", "--file", "ada.hrm", "-k", "1")
    assert "Quill" in project.cli(*ask)
    assert "Quill" in project.as_root(project.image, *ask)


def check_that_health_means_serving(project):
    def health(service):
        script = f'service-health {service}; echo "exit $?"'
        return project.compose("exec", "-T", "gateway", "sh", "-c", script)

    project.compose("stop", "wander")
    assert re.search(r"wander +down.*exit 1", health("wander"), re.DOTALL)
    assert re.search(r"express +up.*exit 0", health("express"), re.DOTALL)
