#!/usr/bin/env bash
# Builds build/bin/octavo, installing any Debian package that it lacks. Arguments go to CMake.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

need_packages "${build_packages[@]}"

generator=(-G Ninja)
[[ ! -f $root/build/CMakeCache.txt ]] || generator=()
cmake -S "$root" -B "$root/build" "${generator[@]}" -DOCTAVO_TESTS=OFF -DOCTAVO_PYTHON=OFF --log-level=WARNING "$@"
cmake --build "$root/build" --parallel "$(nproc)"
