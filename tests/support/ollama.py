"""A stand-in for a model server, on loopback, in both protocols. It counts a word as a token."""

import json
import select
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    text: str = "ok"
    finish: str | None = "stop"  # None ends the stream as Ollama does when it aborts
    status: int = 200
    wait: float = 0  # before the first word
    pace: float = 0  # between words
    thinking: str = ""
    tool_calls: list = field(default_factory=list)  # (name, arguments)
    headers: dict = field(default_factory=dict)
    page: str | None = None  # sent as it is, in place of anything in the protocol
    model: str | None = None  # the one that it says has answered


def prompt_of(request):
    contents = [message.get("content") or "" for message in request.get("messages", [])]
    return "\n".join(map(str, contents)) or request["prompt"]


class QuietServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        pass  # A client that is stopped hangs up.


class StandIn:
    """`script(request)` gives the reply, as text or a Reply."""

    def __init__(self, script=None, port=0):
        self.script = script or (lambda request: f"About {prompt_of(request)}")
        self.requests = []
        self.embedded = []
        self.headers = []  # (path, headers) of every request
        self.version = "0.0.0"  # With None, its replies do not show that it is Ollama.
        self.capabilities = ["completion"]
        self.slots = None  # With a number it is llama.cpp's server, which names no weights.
        self.models = dict.fromkeys(["stand-in", "other", "smollm2-1.7b-instruct"], "digest")
        self.sizes = {}  # in bytes, by model
        self.context = None  # With a number, it drops what does not fit, as Ollama does.
        self.hung_up = threading.Event()
        self.server = QuietServer(("127.0.0.1", port), _handler(self))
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

        def version_string(self):
            return "llama.cpp" if ollama.slots else "stand-in"

        def begin(self, status, headers=None):
            self.send_response(status)
            for name, value in (headers or {}).items():
                self.send_header(name, value)
            self.end_headers()

        def line(self, data):
            self.wfile.write(json.dumps(data).encode() + b"\n")

        def do_GET(self):
            ollama.headers.append((self.path, self.headers))
            self.begin(200)
            if ollama.slots:
                return self.line({"total_slots": ollama.slots} if self.path == "/props" else {})
            models = [
                {"model": f"{name}:latest", "digest": digest, "size": ollama.sizes.get(name)}
                | {"context_length": ollama.context}
                for name, digest in ollama.models.items()
            ]
            return self.line({"models": models, "version": ollama.version})

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            ollama.headers.append((self.path, self.headers))
            if self.path == "/api/pull":
                self.begin(200)
                if request["model"] == "missing":
                    return self.line({"error": "pull model manifest: file does not exist"})
                ollama.models[request["model"]] = "pulled"
                return self.line({"status": "success", "total": 10, "completed": 10})
            if (request["model"] or "stand-in").removesuffix(":latest") not in ollama.models:
                self.begin(404)
                return self.line({"error": "model not found"})
            if self.path == "/api/show":
                self.begin(200)
                return self.line({"capabilities": ollama.capabilities})
            if "embed" in self.path:
                return self.embed(request)
            ollama.requests.append(request)
            if ollama.context and len(prompt_of(request).split()) > ollama.context:
                if request.get("truncate") is False:
                    self.begin(400)
                    return self.line({"error": "the input length exceeds the context length"})
                request = {**request, "messages": request["messages"][-1:]}
            reply = ollama.script(request)
            reply = reply if isinstance(reply, Reply) else Reply(reply)
            time.sleep(reply.wait)
            is_openai = "/chat/completions" in self.path
            is_streamed = request.get("stream", not is_openai)
            if not is_streamed and self.is_left_within(reply.pace * len(reply.text.split())):
                return ollama.hung_up.set()
            self.begin(reply.status, reply.headers)
            if reply.page is not None:
                return self.wfile.write(reply.page.encode())
            if reply.status != 200:
                return self.line({"error": {"message": reply.text} if is_openai else reply.text})
            try:
                answer = self.complete if is_openai else self.answer
                return answer(request, reply)
            except OSError:
                return ollama.hung_up.set()

        def is_left_within(self, seconds):
            return seconds and select.select([self.connection], [], [], seconds)[0]

        def answer(self, request, reply):
            def chunk(text, **extra):
                said = {"message": {"role": "assistant", "content": text, **extra}}
                said = said if self.path == "/api/chat" else {"response": text}
                return {"model": request["model"], "done": False, **said}

            streams, words = request.get("stream", True), reply.text.split(" ")
            pieces = [*(f"{word} " for word in words[:-1]), words[-1]]
            extra = {"thinking": reply.thinking} if reply.thinking else {}
            if reply.tool_calls:
                calls = [{"function": {"name": n, "arguments": a}} for n, a in reply.tool_calls]
                extra["tool_calls"] = calls
            if extra and streams:
                self.line(chunk("", **extra))
            for piece in (pieces if reply.pace else [reply.text]) if streams else ():
                self.line(chunk(piece))
                time.sleep(reply.pace)
            if reply.finish:
                counts = {"prompt_eval_count": len(prompt_of(request).split())}
                counts |= {"eval_count": len(words), "total_duration": 1_000_000}
                last = chunk("") if streams else chunk(reply.text, **extra)
                self.line({**last, **counts, "done": True, "done_reason": reply.finish})

        def complete(self, request, reply):
            head = {"id": "1", "created": 1, "model": reply.model or request["model"]}
            if not ollama.slots and ollama.version:
                head["system_fingerprint"] = "fp_ollama"
            words, read = reply.text.split(" "), len(prompt_of(request).split())
            usage = {"prompt_tokens": read, "completion_tokens": len(words)}
            usage["total_tokens"] = read + len(words)
            finish = "tool_calls" if reply.tool_calls else reply.finish
            if not request.get("stream"):
                message = {"role": "assistant", "content": reply.text}
                if reply.thinking:
                    message["reasoning_content"] = reply.thinking
                for index, (name, arguments) in enumerate(reply.tool_calls):
                    function = {"name": name, "arguments": json.dumps(arguments)}
                    call = {"id": f"call_{len(ollama.requests)}_{index}", "type": "function"}
                    message.setdefault("tool_calls", []).append({**call, "function": function})
                choice = {"index": 0, "message": message, "finish_reason": finish}
                return self.line({**head, "choices": [choice], "usage": usage})

            def event(**data):
                text = json.dumps({**head, "object": "chat.completion.chunk", **data})
                self.wfile.write(f"data: {text}\n\n".encode())

            def delta(finish_reason=None, **said):
                event(choices=[{"index": 0, "delta": said, "finish_reason": finish_reason}])

            delta(role="assistant", reasoning_content=reply.thinking or None)
            for piece in [*(f"{word} " for word in words[:-1]), words[-1]]:
                delta(content=piece)
                time.sleep(reply.pace)
            for index, (name, arguments) in enumerate(reply.tool_calls):
                call = {"index": index, "id": f"call_{len(ollama.requests)}_{index}"}
                delta(tool_calls=[{**call, "type": "function", "function": {"name": name}}])
                for letter in json.dumps(arguments):
                    delta(tool_calls=[{"index": index, "function": {"arguments": letter}}])
            delta(finish)
            if request.get("stream_options", {}).get("include_usage"):
                event(choices=[], usage=usage)
            return self.wfile.write(b"data: [DONE]\n\n")

        def embed(self, request):
            """A text's vector is its counts of the vowels."""
            ollama.embedded.append(request)
            texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
            vectors = [[text.count(vowel) + 0.01 for vowel in "aeiou"] for text in texts]
            read = sum(len(text.split()) for text in texts)
            self.begin(200)
            if self.path == "/api/embed":
                return self.line({"embeddings": vectors, "prompt_eval_count": read})
            data = [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)]
            return self.line({"data": data, "usage": {"prompt_tokens": read, "total_tokens": read}})

    return Handler
