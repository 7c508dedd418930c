import os

import httpx
import hypothesis
import pytest

import reverie
from chat_models import ChatModel
from endpoints import Endpoint
from reverie_engine.log.bus import open_bus
from reverie_engine.log.streams import declare_streams
from servers import MAPPING, LocalNats, docker_answers, free_port, services

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("REVERIE_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("REVERIE_HTTP_PORT", str(free_port()))


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        yield server


@pytest.fixture
def local_nats(tmp_path):
    """For tests that kill the server or read its files, which a container does not allow."""
    with LocalNats(tmp_path / "nats") as server:
        yield server


@pytest.fixture
def url(request, tmp_path):
    """An empty JetStream server."""
    if not docker_answers() or "local_nats" in request.fixturenames:
        yield request.getfixturevalue("local_nats").url
        return
    from testcontainers.community.nats import NatsContainer

    config = tmp_path / "container.conf"
    config.write_text(MAPPING)
    container = NatsContainer("nats:2.15.1-alpine", jetstream=True)
    container.with_volume_mapping(str(config), "/reverie.conf")
    with container.with_command("-js -m 8222 -c /reverie.conf"):
        yield container.nats_uri()


@pytest.fixture
async def bus(url):
    async with open_bus(url) as bus:
        await declare_streams(bus)
        yield bus


@pytest.fixture
async def memory(url):
    """A client for the agent "ada", with the recall service running."""
    async with services(url, "recall"), reverie.connect(url, agent="ada") as client:
        yield client


@pytest.fixture
async def http(url, memory):
    """An HTTP client for the gateway."""
    base = f"http://127.0.0.1:{os.environ['REVERIE_HTTP_PORT']}"
    async with services(url, "gateway"), httpx.AsyncClient(base_url=base, timeout=30) as client:
        yield client


@pytest.fixture
def openai_model(monkeypatch):
    """A scripted model in place of OpenAI's, for the Agents SDK."""
    with ChatModel() as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
        yield model
