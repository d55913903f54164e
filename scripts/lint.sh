#!/usr/bin/env bash
# Checks the format, lint and types of all code, and reports every tool's findings before it fails.
# clang-tidy reads how each file is compiled from the build that scripts/test.sh leaves.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$root"

need_packages git clang-format clang-tidy shellcheck
need_python lint

status=0
git ls-files -z '*.cpp' '*.h' '*.cuh' | xargs -0 clang-format --dry-run --Werror || status=1
git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR || status=1
ruff format --check || status=1
ruff check || status=1
mypy || status=1
git ls-files -z '*.cpp' |
  xargs -0 -n 1 -P "$(nproc)" clang-tidy -p build --quiet --extra-arg=-fno-caret-diagnostics || status=1
exit "$status"
