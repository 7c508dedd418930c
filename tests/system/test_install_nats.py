"""Finding a nats-server, and getting one."""

import hashlib
import os
import shutil
import tarfile

import pytest

from reverie import Unavailable
from reverie_services.cli.local import binary, installing
from servers import cli, free_port


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def server(folder, version):
    return program(folder / "nats-server", f"echo nats-server: v{version}")


@pytest.fixture
def only_2_9(tmp_path, monkeypatch):
    """A machine whose only server is too old."""
    monkeypatch.delenv("NATS_SERVER_BIN", raising=False)
    monkeypatch.setenv("PATH", str(server(tmp_path / "old", "2.9.10").parent))
    monkeypatch.setattr(binary, "_SYSTEM_FOLDER", str(tmp_path / "sbin"))
    monkeypatch.setattr(binary, "installed_path", lambda: tmp_path / "cache/nats-server")


@pytest.fixture
def release(only_2_9, tmp_path, monkeypatch):
    """The archive at a stand-in for the NATS project's releases, on a Mac."""
    name = f"nats-server-{installing.VERSION}-darwin-arm64"
    packed = tmp_path / "releases" / installing.VERSION / f"{name}.tar.gz"
    packed.parent.mkdir(parents=True)
    with tarfile.open(packed, "w:gz") as archive:
        archive.add(server(tmp_path / name, "2.15.1").parent, name)
    monkeypatch.setattr(installing, "RELEASES", (tmp_path / "releases").as_uri())
    checksum = hashlib.sha256(packed.read_bytes()).hexdigest()
    monkeypatch.setitem(installing.SHA256, "darwin-arm64", checksum)
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    monkeypatch.setattr("platform.freedesktop_os_release", lambda: {"ID": "other"})
    return packed


@pytest.mark.parametrize("command", ["up", "install-nats"])
async def test_an_old_server_that_was_named_is_refused_with_advice(tmp_path, command):
    old = {"NATS_SERVER_BIN": str(server(tmp_path, "2.9.10"))}
    options = ["--port", free_port()] if command == "up" else []
    done = await cli("", command, *options, env=old, check=False)
    assert done.returncode == 1 and "2.10 or later" in done.stderr
    assert "Unset NATS_SERVER_BIN and run `reverie install-nats`" in done.stderr


def test_a_good_server_is_preferred_to_old_and_broken_ones(only_2_9, tmp_path, monkeypatch):
    with pytest.raises(Unavailable, match=r"version 2\.9.*Run `reverie install-nats`"):
        binary.find()
    broken = program(tmp_path / "broken/nats-server", "exit 1")
    good = server(tmp_path / "good", "2.10.0")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{broken.parent}:{good.parent}")
    assert binary.find() == str(good)


def test_the_release_is_installed_once_and_then_found(release, capsys):
    installing.install(None)
    release.unlink()
    installing.install(None)
    assert capsys.readouterr().out.split() == [binary.find()] * 2
    assert list(binary.installed_path().parent.iterdir()) == [binary.installed_path()]


def test_a_download_that_was_cut_short_installs_nothing(release, capsys):
    release.write_bytes(release.read_bytes()[:-10])
    with pytest.raises(Unavailable, match="cannot get nats-server"):
        installing.install(None)
    assert "checksum" in capsys.readouterr().err
    assert list(binary.installed_path().parent.iterdir()) == []


def test_homebrew_is_used_if_the_release_cannot_be_had(release, tmp_path):
    release.unlink()
    poured = server(tmp_path / "cellar/bin", "2.15.1")
    program(tmp_path / "old/brew", f"echo {tmp_path}/cellar")
    installing.install(None)
    assert poured.samefile(binary.find())


@pytest.mark.skipif(not installing.debian_codename(), reason="needs Debian")
def test_debian_s_package_runs_here_and_is_not_installed(tmp_path):
    before = shutil.which("nats-server", path="/usr/sbin")
    fetched = installing.from_debian(tmp_path)
    binary.check(fetched)
    assert fetched.is_relative_to(tmp_path)
    assert shutil.which("nats-server", path="/usr/sbin") == before
