#!/usr/bin/env bash
# Tests examples/ray on a local cluster, with the package that scripts/test.sh has installed.
# It runs alone, since Ray gives up if its agent takes 15 s to start, as it can on a busy machine.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$root"

# Little of Ray is imported, but by a dozen processes: so compile only that, and only once.
PIP_COMPILE=0 need_python ray
env -u PYTHONDONTWRITEBYTECODE pytest tests/python/clients/test_ray.py
