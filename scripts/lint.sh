#!/usr/bin/env bash
# Checks the format, lint and types of all code, and reports every tool's findings before it fails.
# clang-tidy reads how each file is compiled from the build that scripts/test.sh leaves.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$root"

need_packages git clang-format clang-tidy-22 shellcheck
need_python lint

status=0
git ls-files -z '*.cpp' '*.h' '*.cuh' | xargs -0 clang-format --dry-run --Werror || status=1
git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR || status=1
ruff format --check || status=1
ruff check || status=1
mypy || status=1
# Without GCC's precompiled headers, which clang cannot read, and which would hide a missing #include.
mkdir -p build/lint
sed -E 's/ -Winvalid-pch -include [^ ]+//' build/compile_commands.json >build/lint/compile_commands.json
# Version 22 skips the system's headers, which halves the time.
git ls-files -z '*.cpp' |
  xargs -0 -n 1 -P "$(nproc)" clang-tidy-22 -p build/lint --quiet --extra-arg=-fno-caret-diagnostics || status=1
exit "$status"
