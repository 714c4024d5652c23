# Paths are relative, so that the checkout's own path may hold spaces and any characters.
CONDA ?= $(shell for tool in micromamba mamba conda; do command -v $$tool >/dev/null && echo $$tool && break; done)
ENV := $(if $(CONDA),.conda,.venv)
PYTHON := $(ENV)/bin/python
INSTALL := $(PYTHON) -m pip install --quiet --constraint requirements.lock --editable

FORGE := --yes --quiet --override-channels --channel conda-forge
UV := $(PYTHON) -m uv
OLDEST_PYTHON ?= $(PYTHON)
# What needs no real model, no browser and none of the extras.
CORE_TESTS := --ignore tests/service --ignore tests/test_manual.py --ignore tests/test_promises.py \
	--ignore-glob '*live*' --ignore-glob '*browser*' -k 'not web_search'

.PHONY: lab test live oldest platforms wheel bench record docs lock

lab: $(ENV)/.lab
	$(PYTHON) -m workbench lab $(ARGS)

test: $(ENV)/.dev
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(PYTHON) -c "from importlinter.cli import lint_imports_command as lint; lint()"
	$(PYTHON) -m pytest $(ARGS)

# Without this, the tests that need a real model are skipped.
# llama.cpp has an environment of its own, since Ollama crashes on its copy of ggml.
live: $(ENV)/.dev
	$(if $(CONDA),test -x .llama/bin/llama-server || $(CONDA) create $(FORGE) --prefix ./.llama 'llama.cpp=*=cpu*')
	$(UV) run --quiet --no-project --no-config --python $(PYTHON) scripts/live_model.py

# Old libraries warn of what their newer dependencies have deprecated, which is not ours to mend.
oldest: $(ENV)/.dev
	$(UV) venv --quiet --allow-existing --no-config --python $(OLDEST_PYTHON) .oldest
	$(UV) pip sync --quiet --no-config --python .oldest requirements-oldest.lock
	$(UV) pip install --quiet --no-config --python .oldest --no-deps --editable .
	.oldest/bin/python -m pytest -W ignore::DeprecationWarning $(CORE_TESTS) $(ARGS)

platforms: $(ENV)/.dev
	bash scripts/check_platforms.sh $(PYTHON)

wheel: live
	bash scripts/check_wheel.sh $(PYTHON)

bench: $(ENV)/.dev
	set -e; for name in store chat page export compare search widget service ordering blame \
		choices false_winners false_proofs pipelines held_out tickets guards blame_live improve; do \
		$(PYTHON) -m benchmarks.$$name; done

record: $(ENV)/.dev
	$(PYTHON) -m scripts.lessons $(ARGS)

docs: $(ENV)/.dev
	$(PYTHON) -m scripts.docs
	$(PYTHON) -m scripts.screenshot

lock: | $(PYTHON)
	$(PYTHON) -m pip install --quiet uv
	bash scripts/lock.sh $(PYTHON)

$(PYTHON):
	$(if $(CONDA),$(CONDA) env create --yes --quiet --prefix ./$(ENV) --file environment.yml,python3 -m venv $(ENV))

$(ENV)/.lab: pyproject.toml requirements.lock | $(PYTHON)
	$(INSTALL) .
	touch $@

$(ENV)/.dev: pyproject.toml requirements.lock | $(PYTHON)
	$(if $(CONDA),$(CONDA) install $(FORGE) --prefix ./$(ENV) redis-server postgresql)
	$(INSTALL) ".[dev]"
	touch $@ $(ENV)/.lab
