"""An OpenAI-compatible chat server whose answers a test scripts."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NOTHING = {"outdated": [], "facts": [], "rules": []}


class ChatModel:
    """`answer` is given each question's data. It returns JSON, text, or a status to fail with."""

    def __init__(self):
        self.answer = lambda data: NOTHING
        self.outputs = []  # for the Responses API, one for each request
        self.requests = []  # of headers and bodies

    def __enter__(self):
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                model.requests.append((self.headers, body))
                if self.path.endswith("/responses"):
                    self.send(200, {"id": "r", "output": model.outputs.pop(0)})
                    return
                answer = model.answer(json.loads(body["messages"][-1]["content"]))
                text = answer if isinstance(answer, str) else json.dumps(answer)
                reply = {"choices": [{"message": {"role": "assistant", "content": text}}]}
                reply["usage"] = {"prompt_tokens": 100, "completion_tokens": 10}
                self.send(answer if isinstance(answer, int) else 200, reply)

            def send(self, status, reply):
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # a caller that timed out has hung up
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def numbers(data, *words):
    """The number of the first memory that has each word."""
    return [next(one["n"] for one in data["memories"] if word in one["text"]) for word in words]


def output_saying(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return [
        {
            "type": "message",
            "id": "m",
            "role": "assistant",
            "status": "completed",
            "content": content,
        }
    ]
