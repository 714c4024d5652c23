#!/usr/bin/env bash
# Brings both locks in step with pyproject.toml. A pin that still fits stays where it is.
set -euo pipefail
compile=("$1" -m uv pip compile pyproject.toml --quiet --no-header --no-annotate
    --python-version 3.11 --only-binary :all:)

# The service's queue needs crontab, which is pure Python and has no wheel.
"${compile[@]}" --extra dev --universal --no-binary crontab --output-file requirements.lock

lowest=$(mktemp)
trap 'rm "$lowest"' EXIT
"${compile[@]}" --no-config --no-deps --resolution lowest-direct >"$lowest"
# LangGraph 1.0.10 allows later releases of this, and then cannot import them.
echo langgraph-prebuilt==1.0.8 >>"$lowest"
"${compile[@]}" --no-config --extra test --constraint "$lowest" --output-file requirements-oldest.lock
