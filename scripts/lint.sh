#!/usr/bin/env bash
# Checks the format, lint and types of all code, and reports every tool's findings before it fails.
# clang-tidy reads how each file is compiled from the builds that scripts/test.sh and test_aarch64.sh leave.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$root"

need_packages git clang-22 clang-format clang-tidy-22 shellcheck
need_python lint

status=0
git ls-files -z '*.cpp' '*.h' '*.cuh' | xargs -0 clang-format --dry-run --Werror || status=1
git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR || status=1
ruff format --check || status=1
ruff check || status=1
mypy || status=1

export GLIBC_TUNABLES=$huge_pages
arm=('*_neon.cpp' '*_dotprod.cpp')
git ls-files -z '*.cpp' "${arm[@]/#/:!}" | xargs -0 python -m scripts.tidy build || status=1
if [[ -f build/aarch64/cpu/compile_commands.json ]]; then
  git ls-files -z "${arm[@]}" '*/direct/*_portable.cpp' '*/cpu/isa.cpp' |
    xargs -0 python -m scripts.tidy build/aarch64/cpu || status=1
else
  echo "clang-tidy skips aarch64's files until scripts/test_aarch64.sh has run." >&2
fi
exit "$status"
