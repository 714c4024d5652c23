# Paths are relative, so that the checkout's own path may hold spaces and any characters.
CONDA ?= $(shell for tool in micromamba mamba conda; do command -v $$tool >/dev/null && echo $$tool && break; done)
ENV := $(if $(CONDA),.conda,.venv)
PYTHON := $(ENV)/bin/python
INSTALL := $(PYTHON) -m pip install --quiet --constraint requirements.lock --editable

.PHONY: lab test wheel bench record docs lock

lab: $(ENV)/.lab
	$(PYTHON) -m workbench lab $(ARGS)

test: $(ENV)/.dev
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	$(PYTHON) -c "from importlinter.cli import lint_imports_command as lint; lint()"
	$(PYTHON) -m pytest $(ARGS)

wheel: | $(PYTHON)
	bash scripts/check_wheel.sh $(PYTHON)

bench: $(ENV)/.dev
	set -e; for name in store compare search widget service ordering pipelines tickets guards; do \
		$(PYTHON) -m benchmarks.$$name; done

record: $(ENV)/.dev
	$(PYTHON) -m scripts.lessons $(ARGS)

docs: $(ENV)/.dev
	$(PYTHON) -m scripts.docs
	$(PYTHON) -m scripts.screenshot

lock: $(ENV)/.dev
	$(PYTHON) -m uv pip freeze --exclude-editable --python $(PYTHON) | grep == > requirements.lock

$(PYTHON):
	$(if $(CONDA),$(CONDA) env create --yes --quiet --prefix ./$(ENV) --file environment.yml,python3 -m venv $(ENV))

$(ENV)/.lab: pyproject.toml requirements.lock | $(PYTHON)
	$(INSTALL) .
	touch $@

$(ENV)/.dev: pyproject.toml requirements.lock | $(PYTHON)
	$(if $(CONDA),$(CONDA) install --yes --quiet --prefix ./$(ENV) --override-channels --channel conda-forge redis-server postgresql)
	$(INSTALL) ".[dev]"
	touch $@ $(ENV)/.lab
