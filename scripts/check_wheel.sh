#!/usr/bin/env bash
# Installs the package as a stranger would, with pip alone, and runs it on a real model.
set -euo pipefail
python=$(cd "$(dirname "$1")" && pwd)/python
checkout=$PWD
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
mkdir "$folder/我的 work" && cd "$folder/我的 work"

# The command starts Ollama itself, on a free port and with the live tests' model.
prepare='
from tests.support import live
with live.real_ollama() as server:
    print(server.url, live.MODEL, live.CACHE / "ollama")'
prepared=$(cd "$checkout" && "$python" -c "$prepare")
read -r OLLAMA_BASE_URL OLLAMA_MODEL OLLAMA_MODELS <<<"$prepared"
export OLLAMA_BASE_URL OLLAMA_MODEL OLLAMA_MODELS PATH="$PATH:$(dirname "$python")"
"$python" -m venv env
env/bin/python -m pip wheel --quiet --no-deps "$checkout"
env/bin/python -m pip install --quiet --no-compile --constraint "$checkout/requirements.lock" ./*.whl

check() {
    rm -rf notebooks fixtures .workbench
    env/bin/workbench lab --no-model -- --version
    test -f notebooks/01_first_run.ipynb
    env/bin/workbench run research "Kelp fibre exports" --corpus fixtures/corpus/en | tee report.md
    grep -q market.md report.md
    env/bin/workbench runs export "$(env/bin/workbench runs | awk 'NR == 2 {print $1}')" run.html
}

check
git clone --quiet "$checkout" "$folder/clone"
env/bin/python -m pip install --quiet --no-deps --force-reinstall "git+file://$folder/clone"
check
