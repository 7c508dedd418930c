"""With the model cached Reverie contacts nothing but NATS, and a download says little."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from hub import Hub
from reverie.protocol.vectors import DEFAULT_SPACE
from reverie_engine.embedding.sources import locate
from servers import REVERIE, free_port, nats_binary

DEFAULT, OTHER = DEFAULT_SPACE.model, "acme/other"
QUANTISED = "onnx/model_quantized.onnx"
LOCATE = (
    "import sys; from reverie_engine.embedding.sources import locate; print(locate(sys.argv[1]))"
)


@pytest.fixture
def hub():
    real = locate(DEFAULT)
    files = {"tokenizer.json": real.tokenizer.read_bytes(), QUANTISED: real.weights.read_bytes()}
    with Hub(files, real.revision) as hub:
        yield hub


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def run(hub, home):
    """Runs a command as a new user. Nothing is inherited: `CI` alone can turn telemetry off."""
    environment = {
        "PATH": os.environ["PATH"],
        "NATS_SERVER_BIN": nats_binary(),
        "HOME": str(home),
        "TMPDIR": str(home),
        "HF_ENDPOINT": hub.url,
        "HF_TOKEN": "hf_personal",
        "AI_AGENT": "some-tool",
        "http_proxy": hub.url,
        "https_proxy": hub.url,
        "no_proxy": "127.0.0.1",
    }

    def run(*command):
        done = subprocess.run(
            list(map(str, command)), env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def cache(home, hub, model, *names):
    """Fills the cache as another program might, with no note of which files do not exist."""
    folder = home / ".cache/huggingface/hub" / f"models--{model.replace('/', '--')}"
    (folder / "refs").mkdir(parents=True)
    (folder / "refs/main").write_text(hub.revision)
    for name in names:
        path = folder / "snapshots" / hub.revision / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(hub.files[name])


def downloaded(hub):
    """The files that were fetched. No request may be for anything but a file."""
    assert [seen.path for seen in hub.seen if "/resolve/" not in seen.path] == []
    return [seen.path.split("/", 5)[5] for seen in hub.seen if seen.method == "GET"]


def test_with_the_model_cached_nothing_is_sent_or_left_behind(hub, home, run, tmp_path):
    cache(home, hub, DEFAULT, "tokenizer.json", QUANTISED)
    before = set(home.rglob("*"))
    port, data, replayed = free_port(), tmp_path / "data", tmp_path / "ada.hrm"
    ada = ["--agent", "ada", "--nats-url", f"nats://127.0.0.1:{port}"]
    run(*REVERIE, "up", "--detach", "--data-dir", data, "--port", port, "--http-port", free_port())
    try:
        run(*REVERIE, "import", "--sample", *ada)
        run(*REVERIE, "dream", *ada)
        run(*REVERIE, "rules", *ada)
        run(*REVERIE, "events", "replay", "--out", replayed, *ada)
    finally:
        run(*REVERIE, "down", "--data-dir", data)
    found = json.loads(run(*REVERIE, "recall", "home", "--file", replayed, "--json"))
    assert found["results"][0]["similarity"] > 0
    assert (hub.seen, set(home.rglob("*")) - before) == ([], set())


def test_a_first_download_asks_for_two_files_and_names_nobody(hub, run):
    run(sys.executable, "-c", LOCATE, DEFAULT)
    assert downloaded(hub) == ["tokenizer.json", QUANTISED] and len(hub.seen) == 4
    for seen in hub.seen:
        assert "authorization" not in seen.headers and "agent/" not in seen.headers["user-agent"]


def test_absent_optional_files_are_asked_for_once(hub, home, run):
    hub.files["model.onnx"] = hub.files.pop(QUANTISED)
    first = run(sys.executable, "-c", LOCATE, OTHER)
    assert downloaded(hub) == ["tokenizer.json", "model.onnx"]
    # Only the first file follows the branch, so all are of one revision.
    assert all(hub.revision in seen.path for seen in hub.seen if "tokenizer" not in seen.path)
    hub.seen.clear()
    (notes,) = home.rglob(".no_exist")
    shutil.rmtree(notes)  # a mirror's answers, or another program's download, leave none
    assert run(sys.executable, "-c", LOCATE, OTHER) == first
    assert hub.seen == []


@pytest.mark.parametrize(
    ("model", "cached", "missing"),
    [
        (DEFAULT, ["tokenizer.json", "onnx/model.onnx"], [QUANTISED]),
        (OTHER, [QUANTISED], ["tokenizer.json", "1_Pooling/config.json"]),
        (OTHER, ["tokenizer.json"], ["1_Pooling/config.json", QUANTISED]),
    ],
)
def test_a_partly_filled_cache_gets_only_what_it_lacks(hub, home, run, model, cached, missing):
    hub.files |= {"onnx/model.onnx": b"other weights", "1_Pooling/config.json": b"{}"}
    cache(home, hub, model, *cached)
    assert QUANTISED in run(sys.executable, "-c", LOCATE, model)
    assert downloaded(hub) == missing


def test_a_private_model_gets_the_users_token(hub, run):
    hub.token = "hf_personal"
    run(sys.executable, "-c", LOCATE, OTHER)
    assert downloaded(hub) == ["tokenizer.json", QUANTISED]
