"""A stand-in for the Hugging Face Hub on loopback, which notes every request."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict


class Hub(ThreadingHTTPServer):
    """Every model has `files`, at `revision`. With a `token`, every model is private."""

    def __init__(self, files, revision):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.revision, self.token = files, revision, None
        self.seen = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        hub = self.server
        headers = {name.lower(): value for name, value in self.headers.items()}
        hub.seen.append(Seen(self.command, self.path, headers))
        name = self.path.partition("/resolve/")[2].partition("/")[2]
        body = b""
        if hub.token and headers.get("authorization") != f"Bearer {hub.token}":
            self.send_response(401)
        elif name in hub.files:
            body = hub.files[name]
            self.send_response(200)
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        else:
            self.send_response(404)
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", hub.revision)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    # CONNECT is what it sees as the proxy for every other host.
    do_GET = do_HEAD = do_POST = do_CONNECT = answer

    def log_message(self, *_):
        pass
