"""An OpenAI-compatible chat server whose answers a test scripts."""

import json

from json_servers import JsonHandler, JsonServer

NOTHING = {"outdated": [], "facts": [], "rules": []}


class ChatModel(JsonServer):
    """`answer` is given each question's data. It returns JSON, text, or a status to fail with."""

    def __init__(self):
        self.answer = lambda data: NOTHING
        self.outputs = []  # for the Responses API, one for each request
        self.requests = []  # of headers and bodies

    def __enter__(self):
        model = self

        class Handler(JsonHandler):
            def do_POST(self):
                body = self.body()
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
                self.answer(status, reply, {"Content-Type": "application/json"})

        self.serve(Handler)
        self._server.handle_error = lambda *_: None  # a caller that timed out has hung up
        return self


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
