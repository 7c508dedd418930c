"""An OpenAI-compatible embedding server, with 100 of the real model's dimensions."""

import time

from json_servers import JsonHandler, JsonServer
from reverie_engine.embedding.models import load_model
from reverie_engine.embedding.sources import ModelSettings


class Endpoint(JsonServer):
    """`refusal` sees each request's texts. It may wait, or return a status, message and headers."""

    def __init__(self):
        self.refusal = lambda texts: None
        self.shift = 0  # added to every number, which makes all texts alike, as some models do
        self.requests = []  # of times and paths

    def __enter__(self):
        endpoint, model = self, load_model(ModelSettings())

        class Handler(JsonHandler):
            def do_POST(self):
                texts = self.body()["input"]
                endpoint.requests.append((time.monotonic(), self.path))
                if self.headers["Authorization"] != "Bearer key":
                    self.refuse(401, "Incorrect API key")
                elif self.path.partition("?")[0] != "/v1/embeddings":
                    self.refuse(404, "No such route")
                elif refusal := endpoint.refusal(texts):
                    self.refuse(*refusal)
                else:
                    vectors = enumerate(model.embed(texts) + endpoint.shift)
                    rows = [{"index": i, "embedding": v[:100].tolist()} for i, v in vectors]
                    self.answer(200, {"data": rows[::-1]}, {})

            def refuse(self, status, message, headers=None):
                self.answer(status, {"error": {"message": message}}, headers or {})

        self.serve(Handler)
        return self

    def configure(self, monkeypatch):
        settings = {"MODEL": "small", "MODEL_URL": self.url, "MODEL_API_KEY": "key"}
        for name, value in settings.items():
            monkeypatch.setenv(f"REVERIE_{name}", value)
