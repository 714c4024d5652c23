"""Getting a model into Ollama, from its own library or from Hugging Face."""

import os
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import httpx
import ollama
from tqdm import tqdm

from workbench.errors import ModelError
from workbench.models.wire import is_local
from workbench.settings import settings

SMALL_MODELS = {
    f"smollm2-{size.lower()}-instruct": f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    for size in ("135M", "360M", "1.7B")
}
_CHATML = (
    "{{- range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n"
    "{{ end }}<|im_start|>assistant\n"
)


def get(name: str) -> str:
    """Fetch a model, with progress on standard error. Returns its name in Ollama."""
    url, name = settings().base_url, SMALL_MODELS.get(name.lower(), name)
    client = ollama.Client(url, trust_env=not is_local(url))
    try:
        with closing(client._client):
            if name.count("/") == 1 and ":" not in name:  # Ollama's own take a tag: user/model:tag
                return _import(client, name)
            _show(client.pull(name, stream=True), name)
    except (ollama.ResponseError, httpx.HTTPError, OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise ModelError(
            f"Could not get {name!r}: {cause} Check the name and the network."
        ) from None
    return name


def _import(client: ollama.Client, repository: str) -> str:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download

    wanted = ["*.safetensors", "*.json", "merges.txt", "tokenizer.model"]
    folder = Path(snapshot_download(repository, allow_patterns=wanted, ignore_patterns=["*/*"]))
    if not any(folder.glob("*.safetensors")):
        raise ValueError("it has no safetensors weights.")
    name, tokenizer = repository.partition("/")[2].lower(), folder / "tokenizer_config.json"
    chatml = tokenizer.exists() and b"<|im_start|>" in tokenizer.read_bytes()
    creating = client.create(
        name,
        files={file.name: client.create_blob(file) for file in folder.iterdir() if file.is_file()},
        quantize="q8_0",
        template=_CHATML if chatml else None,
        parameters={"stop": ["<|im_start|>", "<|im_end|>"]} if chatml else None,
        stream=True,
    )
    _show(creating, name)
    return name


def _show(updates: Iterable[ollama.ProgressResponse], name: str) -> None:
    with tqdm(desc=name, unit="B", unit_scale=True) as bar:
        for update in updates:
            bar.set_postfix_str((update.status or "")[:40], refresh=False)
            bar.total = update.total or bar.total
            bar.update((update.completed or bar.n) - bar.n)
