"""Changing the embedding model."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import reverie
from reverie.embedding.models import load_model
from reverie.embedding.sources import ModelSettings, locate
from reverie.embedding.space import DEFAULT_SPACE
from servers import eventually, services
from test_snapshots import take


@pytest.fixture
def endpoint():
    """An OpenAI-compatible server with 100 of the real model's dimensions. `gate` holds it up."""
    model, gate = load_model(ModelSettings()), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            if any("violin" in text and "Ada" in text for text in texts):
                gate.wait(30)
            rows = [
                {"index": i, "embedding": v[:100].tolist()}
                for i, v in enumerate(model.embed(texts))
            ]
            authorised = self.headers["Authorization"] == "Bearer key"
            self.send_response(200 if authorised and self.path == "/v1/embeddings" else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"data": rows[::-1]}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1", gate
        gate.set()
        server.shutdown()


async def test_a_new_model_embeds_in_the_background(url, bus, endpoint, monkeypatch):
    address, gate = endpoint
    async with reverie.connect(url, agent="ada") as memory:
        async with services(url, "recall"):
            notes = [{"content": "Ada plays the violin"}, {"content": "The tax is due"}]
            before = await memory.stats(after_seq=(await memory.remember_many(notes)).seq)
            await take(bus)
        settings = {"MODEL": "small", "MODEL_URL": address, "MODEL_API_KEY": "key"}
        for name, value in settings.items():
            monkeypatch.setenv(f"REVERIE_{name}", value)
        async with services(url, "recall"):
            meanwhile = await memory.recall("violin")
            assert (meanwhile.pending, len(meanwhile), meanwhile[0].similarity) == (2, 1, None)
            gate.set()

            async def embedded():
                return not (await memory.stats()).pending

            await eventually(embedded)
            assert "violin" in (await memory.recall("string instrument"))[0].content
            assert (await memory.stats()).digest == before.digest


def test_a_model_loads_from_a_folder(tmp_path):
    files = locate(DEFAULT_SPACE.model)
    with pytest.raises(reverie.Unavailable, match="tokenizer"):
        load_model(ModelSettings(str(tmp_path)))
    shutil.copy(files.weights, tmp_path / "model.onnx")
    shutil.copy(files.tokenizer, tmp_path)
    model = load_model(ModelSettings(str(tmp_path)))
    assert model.space != DEFAULT_SPACE == load_model(ModelSettings()).space
    assert (model.embed(["Hello"]) == load_model(ModelSettings()).embed(["Hello"])).all()


def test_a_refusing_endpoint_is_one_clear_error(endpoint):
    with pytest.raises(reverie.Unavailable, match="401"):
        load_model(ModelSettings("small", endpoint[0], "wrong"))
