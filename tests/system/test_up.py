"""`reverie up` and `down`, as real processes."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sysconfig
import tarfile
from pathlib import Path

import pytest

import reverie
from paths import FIXTURES
from reverie_engine.log import streams
from reverie_engine.log.bus import open_bus
from reverie_engine.storage import snapshots
from reverie_services import SERVICES
from reverie_services.cli.local import instance
from servers import REVERIE, children_of, cli, eventually, free_port, nats_binary, needs, up

FROM_2_9 = FIXTURES / "nats-2.9"


@pytest.fixture
def place(tmp_path):
    """A URL, a folder with awkward characters, and the options that choose them."""
    folder, port = tmp_path / 'my "data" $HOME', free_port()
    options = ["--data-dir", str(folder), "--port", str(port), "--http-port", str(free_port())]
    yield f"nats://127.0.0.1:{port}", folder, options
    if found := instance.running(folder):
        os.kill(found.pid, signal.SIGKILL)


async def test_kill_9_of_everything_loses_nothing(place):
    url, folder, options = place
    welcome = (await cli(url, "up", "--detach", *options)).stdout
    assert "reverie import --sample" in welcome and folder.stat().st_mode & 0o077 == 0
    assert "already running" in (await cli(url, "up", *options, check=False)).stderr
    await cli(url, "import", "--sample", "--agent", "ada")
    before = json.loads((await cli(url, "stats", "--agent", "ada", "--json")).stdout)

    pid = instance.running(folder).pid
    (recall,) = [child for child, args in children_of(pid).items() if args.endswith("serve recall")]
    os.kill(recall, signal.SIGKILL)

    async def answers():
        return (await cli(url, "stats", "--agent", "ada", check=False)).returncode == 0

    async def all_gone():
        return instance.running(folder) is None

    await eventually(answers, timeout=60)
    os.kill(pid, signal.SIGKILL)
    await eventually(all_gone)

    with subprocess.Popen([*REVERIE, "up", *options], stdout=subprocess.PIPE) as again:  # noqa: ASYNC220
        assert b"is ready" in await asyncio.to_thread(again.stdout.readline)
        after = json.loads((await cli(url, "stats", "--agent", "ada", "--json")).stdout)
        status = json.loads((await cli(url, "status", "--json")).stdout)
        again.send_signal(signal.SIGINT)
    assert (after["digest"], after["pending"], again.returncode) == (before["digest"], 0, 0)
    assert [service["service"] for service in status["services"]] == list(SERVICES)
    assert status["services"][0]["figures"]["embedded"] == 0
    assert "not running" in (await cli(url, "down", "--data-dir", folder)).stderr


async def test_with_a_url_it_runs_only_the_services(url, place):
    _, folder, options = place
    await cli(url, "up", "--detach", "--nats-url", url, *options[:2], *options[4:])
    await cli(url, "status")
    await cli(url, "down", "--data-dir", folder)
    assert not (folder / "nats").exists()
    assert "not running" in (await cli(url, "status", check=False)).stdout


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        ({}, "already in use"),
        ({"NATS_SERVER_BIN": "no-such-server"}, "nats-server was not found"),
        ({"REVERIE_STORE_LIMIT": "plenty"}, "is not a size"),
        ({"REVERIE_STORE_LIMIT": "20"}, "less than 1MB"),
        ({"HF_HUB_OFFLINE": "1", "REVERIE_MODEL": "no/model"}, "cannot download"),
    ],
)
async def test_each_obstacle_gets_one_clear_message(place, environment, cause):
    url, _, options = place
    with socket.create_server(("127.0.0.1", free_port() if environment else int(options[3]))):
        done = await cli(url, "up", *options, env=environment, check=False)
    assert done.returncode == (2 if "REVERIE_STORE_LIMIT" in environment else 1)
    assert cause in done.stderr and done.stderr.count("\n") == 1


async def test_a_damaged_log_is_reported_and_not_called_ready(url, bus, place):
    _, folder, options = place
    await bus.store([("KANNAKA.events.ada.memory.remember", b'{"content": "Hello"}')] * 3)
    await streams.delete_messages(bus, streams.MEMORY, [2])
    done = await cli(url, "up", "--detach", *options[:2], *options[4:])
    assert "is damaged" in done.stderr and "is ready" not in done.stdout
    assert instance.running(folder)


def test_it_starts_beside_a_reverie_py_and_stops_though_suspended(place, tmp_path):
    _, folder, options = place
    folder.mkdir(0o755)
    (tmp_path / "reverie.py").touch()
    command = Path(sysconfig.get_path("scripts"), "reverie")
    subprocess.run([command, "up", "--detach", *options], cwd=tmp_path, check=True)
    assert folder.stat().st_mode & 0o777 == 0o700
    os.kill(instance.running(folder).pid, signal.SIGSTOP)
    subprocess.run([command, "down", *options[:2]], check=True, timeout=30)
    assert instance.running(folder) is None


async def test_ctrl_c_during_a_detached_start_leaves_nothing_running(place):
    _, folder, options = place
    # A shell's `&` leaves SIGINT ignored, which children inherit.
    starting = await asyncio.create_subprocess_exec(
        *REVERIE,
        "up",
        "--detach",
        *options,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )

    async def server_started():
        return (folder / "nats.log").exists()

    await eventually(server_started)
    starting.send_signal(signal.SIGINT)
    assert await starting.wait() == 130
    assert instance.running(folder) is None


async def test_a_server_that_cannot_start_is_quoted(place):
    url, folder, options = place
    folder.mkdir()
    (folder / "nats").write_text("a file, where the store should be")
    done = await cli(url, "up", "--detach", *options, check=False)
    assert done.returncode == 1 and "Can't start JetStream" in done.stderr
    assert "nats stopped as it started" in (folder / "reverie.log").read_text()


def data_from_2_9(tmp_path):
    """What release 0.1.0 left on nats-server 2.9.10. The files never change."""
    with tarfile.open(FROM_2_9 / "data.tar.gz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    return tmp_path / "old"


async def test_a_data_directory_from_nats_2_9_opens_whole(tmp_path):
    expected = json.loads((FROM_2_9 / "expected.json").read_text())
    async with (
        up(data_from_2_9(tmp_path)) as (url, printed),
        reverie.connect(url, agent="ada") as ada,
        open_bus(url) as bus,
    ):
        assert "is ready" in printed
        for cut, digest in expected["digests"].items():
            assert (await ada.stats(as_of=cut)).digest == digest
        assert len((await ada.history("home")).versions) == 2
        with pytest.raises(reverie.NotFound):
            await ada.get("secret")
        (rule,) = (await ada.rules(status="approved")).rules
        assert rule.rule_id == expected["rule"]
        assert (await ada.substrate()).phi == pytest.approx(expected["phi"])
        assert len((await snapshots.listed(bus))["ada"]) >= 1
        recall = json.loads((await cli(url, "status", "--json")).stdout)["services"][0]
        assert recall["figures"]["embedded"] == 0


@pytest.mark.parametrize("streams_made_by", ["this server", "2.9"])
async def test_a_write_is_fsynced_before_it_is_acknowledged(tmp_path, streams_made_by):
    folder = data_from_2_9(tmp_path) if streams_made_by == "2.9" else tmp_path / "new"
    trace, traced = tmp_path / "trace", tmp_path / "traced-server"
    options = "-D -f -y -s 400 -e trace=pwrite64,fsync,write,writev"
    traced.write_text(
        f'#!/bin/sh\nexec {needs("strace")} {options} -o {trace} {nats_binary()} "$@"\n'
    )
    traced.chmod(0o755)
    async with up(folder, {"NATS_SERVER_BIN": str(traced)}) as (url, _), open_bus(url) as bus:
        event = ("KANNAKA.events.ada.memory.remember", b'{"content": "Outlives a power cut"}')
        (seq,) = await bus.store([event])
    calls = trace.read_text().replace("\\", "")
    block = rf"\(\d+<[^>]*{streams.MEMORY}/msgs/\d+\.blk>"
    written = re.search(rf"pwrite64{block}.*Outlives a power cut", calls)
    acknowledged = re.search(rf'"stream":"{streams.MEMORY}", ?"seq":{seq}}}', calls)
    assert re.search(f"fsync{block}", calls[written.end() : acknowledged.start()])
