"""Getting models, from a stand-in for Ollama that keeps made-up files as Ollama does."""

import hashlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import workbench as wb
from workbench.cli import app
from workbench.models.servers import hub, launcher

STARTER, READY_MADE = "smollm2-1.7b-instruct", "smollm2:1.7b-instruct-q8_0"
OFFLINE = 'pull model manifest: Get "https://library.invalid/v2/": dial tcp: no such host'
TOO_OLD = (
    "pull model manifest: 412: \n\nThe model you are attempting to pull requires a newer version "
    "of Ollama.\n\nPlease download the latest version at:\n\n\thttps://ollama.com/download\n"
)
WEIGHTS = f"sha256-{hashlib.sha256(b'weights').hexdigest()}"


@pytest.fixture
def library(monkeypatch, tmp_path):
    state = SimpleNamespace(models=set(), errors={}, downloaded=[], on_pull=lambda: None)
    state.credentials = set()
    blobs = tmp_path / "ollama" / "blobs"
    blobs.mkdir(parents=True)

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def handle_request(self):
            body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
            if self.headers.get("Transfer-Encoding") == "chunked":
                while size := int(self.rfile.readline(), 16):
                    self.rfile.read(size + 2)
                self.rfile.readline()
            state.credentials.add(self.headers.get("Authorization"))
            action, _, digest = self.path.removeprefix("/api/").partition("/")
            reply = self.act(action, digest, json.loads(body) if body and not digest else {})
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"status": "success", **reply}).encode())

        do_GET = do_POST = do_DELETE = handle_request

        def act(self, action, digest, request):
            if action in state.errors:
                return {"error": state.errors[action]}
            if action == "pull":
                state.on_pull()
            if action == "blobs":
                (blobs / digest.replace(":", "-")).touch()
            elif action in ("pull", "create", "copy"):
                state.models.add(request.get("destination") or request["model"])
            elif action == "delete":
                state.models.remove(request["model"])
            named = [name if ":" in name else f"{name}:latest" for name in state.models]
            listed = [{"model": name, "digest": "digest", "size": 7} for name in named]
            modelfile = f"FROM {blobs}/sha256-result"
            return {"models": listed, "modelfile": modelfile, "model_info": {}, "version": "0.24.0"}

    def download(repository, local_dir, **patterns):
        state.downloaded.append(repository)
        local_dir.mkdir()
        (local_dir / "model.safetensors").write_text("weights")

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OLLAMA_BASE_URL", f"http://127.0.0.1:{http.server_port}")
        monkeypatch.setenv("OLLAMA_MODEL", STARTER)
        yield state
        http.shutdown()


@pytest.mark.parametrize("before", [set(), {READY_MADE}])
def test_the_starter_is_pulled_ready_made_and_the_users_own_copy_stays(library, before):
    library.models |= before
    assert hub.get(STARTER) == STARTER
    assert (library.models, library.downloaded) == ({STARTER, *before}, [])


def test_it_is_imported_when_the_library_is_out_of_reach_and_only_the_model_is_left(library):
    library.errors["pull"] = OFFLINE
    assert hub.get(STARTER) == STARTER
    assert library.downloaded == ["HuggingFaceTB/SmolLM2-1.7B-Instruct"]
    assert library.models == {STARTER}
    assert not [*Path().rglob("*.safetensors"), *Path().rglob(WEIGHTS)]


def test_uploaded_weights_that_another_model_uses_are_kept(library):
    Path("ollama/manifests").mkdir()
    Path("ollama/manifests/other").write_text(json.dumps({"digest": WEIGHTS.replace("-", ":")}))
    assert hub.get("Someone/Small") == "small"
    assert Path("ollama/blobs", WEIGHTS).exists()


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (TOO_OLD, "requires a newer version of Ollama.*ollama.com/download"),
        ("write blobs/sha256-1: no space left on device", "no space left on device"),
    ],
)
def test_any_other_failure_is_passed_on_whole_and_starts_no_import(library, error, message):
    library.errors["pull"] = error
    with pytest.raises(wb.ModelError, match=message) as raised:
        hub.get(STARTER)
    assert not library.downloaded and "Check the" not in str(raised.value)


def test_a_server_that_converts_nothing_leads_to_advice_and_no_leftover_download(library):
    library.errors |= {"pull": OFFLINE, "create": "unsupported format"}
    with pytest.raises(wb.ModelError, match=r"unsupported format.*Get a GGUF build"):
        hub.get(STARTER)
    assert not list(Path().rglob("*.safetensors"))


def test_doctor_tells_a_download_from_a_missing_model(library):
    said = []

    def ask():
        said.append(CliRunner().invoke(app, ["doctor"]).stdout.splitlines()[2])

    library.on_pull = ask
    ask()
    hub.get(STARTER)
    ask()
    states = [line.removeprefix(f"Model {STARTER}: ").partition(".")[0] for line in said]
    assert states == ["Missing", "Downloading", "ok"]


def test_the_users_own_ollama_comes_before_the_environments(monkeypatch, tmp_path):
    ours, theirs = tmp_path / "conda" / "ollama", tmp_path / "local" / "ollama"
    for program in (ours, theirs):
        program.parent.mkdir()
        program.touch(0o755)
    monkeypatch.setattr(sys, "executable", str(ours.parent / "python"))
    monkeypatch.setenv("PATH", f"{ours.parent}:{theirs.parent}")
    assert launcher.ollama_program() == str(theirs)
    theirs.unlink()
    assert launcher.ollama_program() == str(ours)


def test_every_request_carries_the_credentials(library, monkeypatch):
    monkeypatch.setenv("OLLAMA_API_KEY", "made-up-key")
    library.errors["pull"] = OFFLINE
    CliRunner().invoke(app, ["model", "get", STARTER], catch_exceptions=False)
    assert (library.models, library.credentials) == ({STARTER}, {"Bearer made-up-key"})
