#!/usr/bin/env bash
# Builds Octavo, installs its peers, and measures them all. --help lists the options.
# Where the program and the packages are already in place, `python3 -m benchmarks` does the same.
set -euo pipefail
source "$(dirname "$0")/../scripts/setup.sh"

"$root/scripts/build.sh" >&2
need_python benchmarks
need_nvrtc
python -m benchmarks "$@"
