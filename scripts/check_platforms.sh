#!/usr/bin/env bash
# Checks that the locked packages resolve from wheels alone on each system and Python.
set -euo pipefail
export MACOSX_DEPLOYMENT_TARGET=13.0
for platform in x86_64-manylinux_2_28 aarch64-manylinux_2_28 \
    aarch64-apple-darwin x86_64-apple-darwin x86_64-pc-windows-msvc; do
    for version in 3.11.2 3.12 3.13; do
        "$1" -m uv pip compile pyproject.toml --extra web --constraint requirements.lock --quiet \
            --no-config --only-binary :all: --python-platform "$platform" \
            --python-version "$version" >/dev/null
        echo "Wheels for $platform on Python $version: ok"
    done
done
