"""A server that sends exactly the bytes that a test gives it, and keeps those that it gets."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

from tests.support.ollama import QuietServer


@dataclass
class Answer:
    pieces: list[bytes]
    status: int | None = 200  # With None, it hangs up without a word.
    headers: dict = field(default_factory=dict)
    is_cut: bool = False  # The connection breaks after the last piece.


class Wire:
    """`script(body, headers)` gives the Answer to each POST. It has no page to GET."""

    def __init__(self, script=None):
        self.script = script
        self.posts = []  # (path, headers, content)
        self.gets = []
        self.connections = []  # of the POSTs
        self.server = QuietServer(("127.0.0.1", 0), _handler(self))
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    @property
    def bodies(self):
        return [json.loads(content) for _, _, content in self.posts]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.server.shutdown()
        self.server.server_close()


def completion(text, finish="stop", model="m", **message):
    choice = {"index": 0, "finish_reason": finish}
    choice["message"] = {"role": "assistant", "content": text, **message}
    usage = {"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 5}
    return {"id": "1", "created": 1, "model": model, "choices": [choice], "usage": usage}


def whole(value, status=200, **headers):
    headers = {name.replace("_", "-"): text for name, text in headers.items()}
    content = json.dumps(value).encode()
    return Answer([content], status, {"content-type": "application/json", **headers})


def _handler(wire):
    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def log_message(self, *args):
            pass

        def do_GET(self):
            wire.gets.append(self.path)
            self.send(whole({"error": "not found"}, 404))

        def do_POST(self):
            content = self.rfile.read(int(self.headers["Content-Length"]))
            wire.posts.append((self.path, self.headers.items(), content))
            wire.connections.append(self.connection)
            self.send(wire.script(json.loads(content), self.headers))

        def send(self, answer):
            self.close_connection = answer.is_cut or answer.status is None
            if answer.status is None:
                return
            self.send_response_only(answer.status)
            for name, value in {**answer.headers, "transfer-encoding": "chunked"}.items():
                self.send_header(name, value)
            self.end_headers()
            for piece in filter(None, answer.pieces):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            if not answer.is_cut:
                self.wfile.write(b"0\r\n\r\n")

    return Handler
