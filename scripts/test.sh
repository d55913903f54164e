#!/usr/bin/env bash
# Builds Octavo with its tests and runs them all. Tests that need a GPU say so where there is none.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$root"

need_packages "${test_packages[@]}" chromium-headless-shell graphviz
scripts/build.sh -DOCTAVO_TESTS=ON
need_python test
need_nvrtc
need_python polygraphy
scripts/wheel.sh
pip install --quiet --disable-pip-version-check --force-reinstall --no-deps build/wheel/octavo-*.whl

ctest --test-dir build --parallel "$(nproc)" --output-on-failure
pytest --numprocesses "$(nproc)" --ignore tests/python/clients/test_ray.py
scripts/test_ray.sh
scripts/test_torch.sh
