#!/usr/bin/env bash
# Builds the Python wheel as build/wheel/octavo-*.whl, from the objects that build/ already has.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$root"

[[ -f build/CMakeCache.txt ]] || scripts/build.sh
need_packages python3-dev
need_python wheel
rm -rf build/wheel
# Otherwise a later `cmake --install build` would go to pip's temporary folder.
prefix=$(sed -n 's/^CMAKE_INSTALL_PREFIX:[A-Z]*=//p' build/CMakeCache.txt)
pip wheel --quiet --disable-pip-version-check --no-deps --no-build-isolation --config-settings=build-dir=build \
  --config-settings=cmake.define.CMAKE_INSTALL_PREFIX="$prefix" --wheel-dir build/wheel .
