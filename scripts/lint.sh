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

# precompile NAME FLAG HEADER...: clang cannot read what GCC has precompiled. Its own saves a third of the time.
precompile() {
  local header=build/lint/$1.h flag=$2
  shift 2
  printf '#include <%s>\n' "$@" >"$header"
  clang++-22 -std=c++20 "$flag" -fPIC -ffp-contract=off -fno-math-errno \
    -fpch-instantiate-templates -x c++-header "$header" -o "$header.pch"
}

# tidy BUILD PATHSPEC...: checks those of the files that the build compiles.
tidy() {
  local build=$1 file
  shift
  mkdir -p "$build/lint"
  local ours=' -Winvalid-pch -include [^ ]+' native="\"/usr/bin/c\\+\\+ "
  sed -E -e "\\#$native.* -O0 #s#$ours# -fPIC -include-pch $root/build/lint/tests.h.pch#" \
    -e "\\#$native.* -O2 #s#$ours# -O2 -fPIC -include-pch $root/build/lint/modules.h.pch#" -e "s#$ours##" \
    -e 's/ --param=[^ ]+//' \
    "$build/compile_commands.json" >"$build/lint/compile_commands.json" || return
  # Version 22 skips the system's headers, which halves the time.
  git ls-files "$@" | while read -r file; do
    ! grep -qF "/$file\"" "$build/compile_commands.json" || echo "$file"
  done | xargs -r -n 1 -P "$(nproc)" clang-tidy-22 -p "$build/lint" --quiet --extra-arg=-fno-caret-diagnostics
}

mkdir -p build/lint
headers=(algorithm chrono cmath filesystem functional map numeric set span unordered_map variant fmt/core.h)
precompile modules -O2 "${headers[@]}" &
precompile tests -O0 "${headers[@]}" random gtest/gtest.h gmock/gmock.h
wait $!
tidy build '*.cpp' || status=1
if [[ -f build/aarch64/cpu/compile_commands.json ]]; then
  tidy build/aarch64/cpu '*_neon.cpp' '*_dotprod.cpp' '*/direct/*_portable.cpp' '*/cpu/isa.cpp' || status=1
else
  echo "clang-tidy skips aarch64's files until scripts/test_aarch64.sh has run." >&2
fi
exit "$status"
