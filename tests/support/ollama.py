"""A stand-in for Ollama's server, on loopback. It counts a word as a token."""

import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    text: str = "ok"
    finish: str | None = "stop"  # None ends the stream as Ollama does when it aborts
    status: int = 200
    wait: float = 0  # before the first word
    pace: float = 0  # between words


def prompt_of(request):
    return "\n".join(m.get("content", "") for m in request.get("messages", [])) or request["prompt"]


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        pass  # A client that is stopped hangs up.


class StandIn:
    """`script(request)` gives the reply, as text or a Reply."""

    def __init__(self, script=None, port=0):
        self.script = script or (lambda request: f"About {prompt_of(request)}")
        self.requests = []
        self.models = dict.fromkeys(["stand-in", "other", "smollm2-1.7b-instruct"], "digest")
        self.hung_up = threading.Event()
        self.server = _Server(("127.0.0.1", port), _handler(self))
        self.port = self.server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    @property
    def prompts(self):
        return [prompt_of(request) for request in self.requests]

    def close(self):
        self.server.shutdown()
        self.server.server_close()


def _handler(ollama):
    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def log_message(self, *args):
            pass

        def begin(self, status):
            self.send_response(status)
            self.end_headers()

        def line(self, data):
            self.wfile.write(json.dumps(data).encode() + b"\n")

        def do_GET(self):
            self.begin(200)
            models = [{"model": f"{m}:latest", "digest": d} for m, d in ollama.models.items()]
            self.line({"models": models, "version": "0.0.0"})

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/api/pull":
                self.begin(200)
                if request["model"] == "missing":
                    return self.line({"error": "pull model manifest: file does not exist"})
                ollama.models[request["model"]] = "pulled"
                return self.line({"status": "success", "total": 10, "completed": 10})
            if request["model"].removesuffix(":latest") not in ollama.models:
                self.begin(404)
                return self.line({"error": "model not found"})
            ollama.requests.append(request)
            reply = ollama.script(request)
            reply = reply if isinstance(reply, Reply) else Reply(reply)
            time.sleep(reply.wait)
            self.begin(reply.status)
            if reply.status != 200:
                return self.line({"error": reply.text})
            try:
                return self.answer(request, reply)
            except OSError:
                return ollama.hung_up.set()

        def answer(self, request, reply):
            def chunk(text):
                said = {"message": {"role": "assistant", "content": text}}
                said = said if self.path == "/api/chat" else {"response": text}
                return {"model": request["model"], "done": False, **said}

            streams, words = request.get("stream", True), reply.text.split(" ")
            pieces = [*(f"{word} " for word in words[:-1]), words[-1]]
            for piece in (pieces if reply.pace else [reply.text]) if streams else ():
                self.line(chunk(piece))
                time.sleep(reply.pace)
            if reply.finish:
                counts = {"prompt_eval_count": len(prompt_of(request).split())}
                counts |= {"eval_count": len(words), "total_duration": 1_000_000}
                last = chunk("" if streams else reply.text)
                self.line({**last, **counts, "done": True, "done_reason": reply.finish})

    return Handler
