"""An OpenAI-compatible embedding server, with 100 of the real model's dimensions."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from reverie_engine.embedding.models import load_model
from reverie_engine.embedding.sources import ModelSettings


class Endpoint:
    """`refusal` sees each request's texts. It may wait, or return a status, message and headers."""

    def __init__(self):
        self.refusal = lambda texts: None
        self.requests = []  # of times and paths

    def __enter__(self):
        endpoint, model = self, load_model(ModelSettings())

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
                endpoint.requests.append((time.monotonic(), self.path))
                if self.headers["Authorization"] != "Bearer key":
                    self.refuse(401, "Incorrect API key")
                elif self.path.partition("?")[0] != "/v1/embeddings":
                    self.refuse(404, "No such route")
                elif refusal := endpoint.refusal(texts):
                    self.refuse(*refusal)
                else:
                    vectors = enumerate(model.embed(texts))
                    rows = [{"index": i, "embedding": v[:100].tolist()} for i, v in vectors]
                    self.answer(200, {"data": rows[::-1]}, {})

            def refuse(self, status, message, headers=None):
                self.answer(status, {"error": {"message": message}}, headers or {})

            def answer(self, status, body, headers):
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def configure(self, monkeypatch):
        settings = {"MODEL": "small", "MODEL_URL": self.url, "MODEL_API_KEY": "key"}
        for name, value in settings.items():
            monkeypatch.setenv(f"REVERIE_{name}", value)
