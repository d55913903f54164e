#!/usr/bin/env bash
# Builds Octavo, calibrates a small CNN, and prints its accuracy and speed in FP32 and in INT8.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

"$root/scripts/build.sh" >&2
need_python demo
python -m examples.digits.demo "$@"
