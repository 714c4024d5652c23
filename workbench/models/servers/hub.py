"""Getting a model into Ollama: ready-made from its library, or else from Hugging Face."""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import httpx
import ollama
from filelock import FileLock, Timeout
from tqdm import tqdm

from workbench.errors import ModelError
from workbench.models.servers.connection import is_local
from workbench.models.servers.directory import full_name
from workbench.settings import settings


@dataclass(frozen=True)
class Sources:
    """Where one model is to be had."""

    library: str
    hugging_face: str


SMALL_MODELS = {
    f"smollm2-{size.lower()}-instruct": Sources(
        f"smollm2:{size.lower()}-instruct-q8_0", f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    )
    for size in ("135M", "360M", "1.7B")
}
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
DOWNLOADS = _CACHE / "langgraph-workbench" / "downloads"
_CHATML = (
    "{{- range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n"
    "{{ end }}<|im_start|>assistant\n"
)
# Ollama's words for a request that got no answer, or that something on the way refused.
_LIBRARY_OUT_OF_REACH = re.compile(
    r'pull model manifest: (?:Get "|40[37]|5\d\d)|max retries exceeded'
)


def get(name: str) -> str:
    """Fetch a model, with progress on standard error. Returns its name in Ollama."""
    url = settings().base_url
    # Older clients cannot be closed, so this one keeps no connection open.
    headers = {**settings().headers, "connection": "close"}
    client = ollama.Client(url, trust_env=not is_local(url), headers=headers)
    is_repository = name.count("/") == 1 and ":" not in name  # Ollama's are user/model:tag.
    own_name = _name_in_ollama(name) if is_repository else name
    sources = SMALL_MODELS.get(own_name.lower().removesuffix(":latest"))
    try:
        with _lock(own_name):
            if sources and (not is_repository or name == sources.hugging_face):
                _pull_or_import(client, sources, own_name)
            elif is_repository:
                _import(client, name)
            else:
                _show(client.pull(name, stream=True), name)
    except (ollama.ResponseError, httpx.HTTPError, OSError, ValueError) as error:
        raise ModelError(f"Could not get {name!r}. {_explained(error)}") from None
    return own_name


def is_downloading(name: str) -> bool:
    """Whether some process on this machine is getting the model now."""
    try:
        with _lock(name).acquire(blocking=False):
            return False
    except Timeout:
        return True


def _lock(name: str) -> FileLock:
    DOWNLOADS.mkdir(parents=True, exist_ok=True)
    return FileLock(DOWNLOADS / f"{quote(full_name(name.lower()), safe='')}.lock")


def _name_in_ollama(repository: str) -> str:
    return repository.partition("/")[2].lower()


def _explained(error: Exception) -> str:
    """All that the server said, since its advice comes on later lines."""
    said = " ".join(str(getattr(error, "error", error)).split()).rstrip(".") + "."
    if "file does not exist" in said:
        return f"Ollama's library has no such model: {said} Check the name."
    if _LIBRARY_OUT_OF_REACH.search(said):
        return f"Ollama cannot reach its library: {said} Check the network."
    return said


def _pull_or_import(client: ollama.Client, sources: Sources, name: str) -> None:
    had_it = any(each.model == sources.library for each in client.list().models)
    try:
        _show(client.pull(sources.library, stream=True), name)
    except ollama.ResponseError as error:
        if not _LIBRARY_OUT_OF_REACH.search(error.error):
            raise
        print("Ollama cannot reach its library. Trying Hugging Face.", file=sys.stderr)
        _import(client, sources.hugging_face)
        return
    client.copy(sources.library, name)  # a second name for the same files
    if not had_it:
        client.delete(sources.library)


def _import(client: ollama.Client, repository: str) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download

    name = _name_in_ollama(repository)
    folder = DOWNLOADS / quote(repository, safe="")  # An interrupted download goes on from here.
    wanted = ["*.safetensors", "*.json", "merges.txt", "tokenizer.model"]
    snapshot_download(repository, local_dir=folder, allow_patterns=wanted, ignore_patterns=["*/*"])
    try:
        if not any(folder.glob("*.safetensors")):
            raise ValueError(f"It has no safetensors. If it has GGUF files, get hf.co/{repository}")
        tokenizer = folder / "tokenizer_config.json"
        is_chatml = tokenizer.exists() and b"<|im_start|>" in tokenizer.read_bytes()
        blobs = {each.name: client.create_blob(each) for each in folder.iterdir() if each.is_file()}
    finally:
        shutil.rmtree(folder)
    try:
        _convert(client, name, blobs, is_chatml)
    except ollama.ResponseError as error:
        raise ValueError(
            f"Ollama could not convert it: {error.error.rstrip('.')}. Newer versions convert no "
            "safetensors. Get a GGUF build of the model, as hf.co/OWNER/REPOSITORY"
        ) from None
    _remove_inputs(client, name, blobs)


def _convert(client: ollama.Client, name: str, blobs: dict[str, str], is_chatml: bool) -> None:
    """In two steps, since Ollama frees the unquantised copy only if a deleted model held it."""
    unquantised = f"{name}:importing"
    converting = client.create(
        unquantised,
        files=blobs,
        template=_CHATML if is_chatml else None,
        parameters={"stop": ["<|im_start|>", "<|im_end|>"]} if is_chatml else None,
        stream=True,
    )
    _show(converting, name)
    try:
        _show(client.create(name, from_=unquantised, quantize="q8_0", stream=True), name)
    finally:
        client.delete(unquantised)


def _remove_inputs(client: ollama.Client, name: str, blobs: dict[str, str]) -> None:
    """Ollama keeps what was uploaded until a later start, and has no request that deletes it."""
    weights = [digest for file, digest in blobs.items() if file.endswith(".safetensors")]
    source = re.search(r"^FROM (.+)$", client.show(name).modelfile or "", re.MULTILINE)
    if source and is_local(settings().base_url):
        folder = Path(source[1]).parent
        with suppress(OSError):  # The server may run as another user, or in a container.
            manifests = [f for f in (folder.parent / "manifests").rglob("*") if f.is_file()]
            in_use = b"".join(each.read_bytes() for each in manifests)
            for digest in weights:
                if digest.encode() not in in_use:
                    (folder / digest.replace(":", "-")).unlink()
            return
    print("Ollama keeps the uploaded weights on its disk until it is restarted.", file=sys.stderr)


def _show(updates: Iterable[ollama.ProgressResponse], name: str) -> None:
    with tqdm(desc=name, unit="B", unit_scale=True) as bar:
        for update in updates:
            bar.set_postfix_str((update.status or "")[:40], refresh=False)
            bar.total = update.total or bar.total
            bar.update((update.completed or bar.n) - bar.n)
