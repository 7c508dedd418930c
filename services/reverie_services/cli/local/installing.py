"""`reverie install-nats`: a nats-server for this user, without root."""

import argparse
import hashlib
import http.client
import io
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
import urllib.request
from collections.abc import Callable
from pathlib import Path

from reverie.protocol.errors import Unavailable
from reverie_engine import settings
from reverie_services.cli.local import binary
from reverie_services.cli.output import note

RELEASES = "https://github.com/nats-io/nats-server/releases/download"
VERSION = "v2.15.1"
SHA256 = {
    "darwin-amd64": "3cba5976a4fbd022669d3401cab4147faeb2b4c079712c882edb9ae4e52feb06",
    "darwin-arm64": "ed0fe39222ec2e317c4d0e1a9cdc16c63ec523d94f9355d24a902a4db2655ffd",
    "linux-amd64": "bf5edc7b1ce98e885c368cb43a886eb148dc5d0551d99f3cf6141fb5e1954c70",
    "linux-arm64": "e2fbab4cad7d3c76e3052eb959570393c9d73ba756b70bf8e9eea61e9ae6d49c",
}
_PROCESSORS = {"x86_64": "amd64", "aarch64": "arm64"}

# Debian 13's package also runs on Debian 12.
_DEBIAN_SOURCE = "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {} trixie main\n"
# An apt that keeps the machine's proxy and credentials, but none of its state, pins or hooks.
_APT_CONFIG = """
Dir::Etc {{ SourceList "{0}/sources.list"; SourceParts "-"; }};
Dir::Etc {{ Preferences "-"; PreferencesParts "-"; }};
Dir::State {{ Lists "{0}/lists"; Status "/dev/null"; }};
Dir::Cache "{0}/cache";
APT::Sandbox::User "root";
#clear APT::Default-Release;
#clear APT::Update;
"""

# Puts a server somewhere in the empty folder that it is given, and returns its path.
Source = Callable[[Path], Path]


def install(_: argparse.Namespace) -> None:
    try:
        found = binary.find()
    except Unavailable:
        if settings.nats_server():  # a download would not be used
            raise
        found = str(_download())
    print(found)


def _download() -> Path:
    target = binary.installed_path()
    target.parent.mkdir(parents=True, exist_ok=True)
    failures = []
    for name, source in sources().items():
        note(f"Getting nats-server from {name}")
        # Beside the target, so that only a whole and working server ever has that name.
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            try:
                fetched = source(Path(scratch))
                binary.check(fetched)
            except (Unavailable, OSError, http.client.HTTPException) as error:
                note(f"That failed: {error}")
                failures.append(name)
            else:
                return fetched.replace(target)
    raise Unavailable(
        f"cannot get nats-server from {' or '.join(failures)}. Put version 2.10 or later on the "
        f"PATH, or name it in NATS_SERVER_BIN: see {RELEASES.removesuffix('/download')}"
    )


def sources() -> dict[str, Source]:
    """The ways that this machine can get a server, the best first."""
    found: dict[str, Source] = {}
    if debian_codename():
        found["Debian 13's package"] = from_debian
    found["the NATS project's release"] = from_release
    if shutil.which("brew"):  # last, because it changes the system's packages
        found["Homebrew"] = from_homebrew
    return found


def from_debian(scratch: Path) -> Path:
    listed = _run("apt-get", "--print-uris", "update")
    mirrors = re.findall(rf"^'(\S+)/dists/{debian_codename()}/main/binary-", listed, re.MULTILINE)
    if not mirrors:
        raise Unavailable("apt's sources name no Debian mirror")
    for folder in ("lists/partial", "cache/archives/partial"):
        (scratch / folder).mkdir(parents=True)
    (scratch / "apt.conf").write_text(_APT_CONFIG.format(scratch))
    apt = ["apt-get", "-qq", "--config-file", str(scratch / "apt.conf")]
    failures = []
    # Another vendor's repository can look like a mirror, until its signature is checked.
    for mirror in dict.fromkeys(mirrors):
        (scratch / "sources.list").write_text(_DEBIAN_SOURCE.format(mirror))
        try:
            _run(*apt, "update", "--error-on=any")
            _run(*apt, "download", binary.NAME, cwd=scratch)
        except Unavailable as error:
            failures.append(str(error))
        else:
            (package,) = scratch.glob("*.deb")
            _run("dpkg-deb", "--extract", str(package), str(scratch / "package"))
            return scratch / "package/usr/sbin" / binary.NAME
    raise Unavailable("; ".join(failures))


def from_release(scratch: Path) -> Path:
    processor = _PROCESSORS.get(platform.machine(), platform.machine())
    system = f"{platform.system().lower()}-{processor}"
    if system not in SHA256:
        raise Unavailable(f"Reverie has no checksum of a release for {system}")
    name = f"{binary.NAME}-{VERSION}-{system}"
    with urllib.request.urlopen(f"{RELEASES}/{VERSION}/{name}.tar.gz", timeout=30) as reply:
        packed = reply.read()
    if hashlib.sha256(packed).hexdigest() != SHA256[system]:
        raise Unavailable(f"{name}.tar.gz does not have the expected checksum")
    server = scratch / binary.NAME
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        member = archive.extractfile(f"{name}/{binary.NAME}")
        assert member is not None
        server.write_bytes(member.read())
    server.chmod(0o755)
    return server


def from_homebrew(scratch: Path) -> Path:
    _run("brew", "install", binary.NAME)
    link = scratch / binary.NAME
    link.symlink_to(Path(_run("brew", "--prefix", binary.NAME).strip(), "bin", binary.NAME))
    return link


def debian_codename() -> str | None:
    try:
        release = platform.freedesktop_os_release()
    except OSError:  # as on macOS
        return None
    return release.get("VERSION_CODENAME") if release["ID"] == "debian" else None


def _run(*command: str, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"{command[0]} failed: {' '.join(done.stderr.split())}")
    return done.stdout
