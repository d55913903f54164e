#!/usr/bin/env bash
# scripts/fuzz.sh [SECONDS [TARGET...]]: fuzzes each parser for that long, 600 seconds by default.
# The corpus grows in build/fuzz/corpus, and findings are left in build/fuzz/findings.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$root"

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]})) || targets=(options timings arrays ranges engine onnx)

need_packages clang-22 libclang-rt-22-dev llvm-22
need_python test
[[ -x build/bin/octavo ]] || scripts/build.sh
cmake -S tests/fuzz -B build/fuzz -G Ninja -DCMAKE_CXX_COMPILER=clang++-22 --log-level=WARNING
cmake --build build/fuzz --parallel "$(nproc)" --target "${targets[@]/#/fuzz_}"
PYTHONPATH=$root python tests/fuzz/seeds.py build/fuzz/corpus "${targets[@]}"

rm -rf build/fuzz/findings
mkdir build/fuzz/findings
for target in "${targets[@]}"; do
  cp tests/fuzz/corpus/"$target"/* "build/fuzz/corpus/$target"
  # With -fork it goes on past a finding.
  "build/fuzz/fuzz_$target" "build/fuzz/corpus/$target" -max_total_time="$seconds" -max_len=16384 \
    -fork=1 -ignore_crashes=1 -ignore_timeouts=1 -ignore_ooms=1 -timeout=15 -malloc_limit_mb=1024 \
    -rss_limit_mb=4096 -close_fd_mask=2 -artifact_prefix="build/fuzz/findings/$target-" || true
done

if compgen -G 'build/fuzz/findings/*'; then
  echo "To see a finding's report, run: build/fuzz/fuzz_TARGET FILE" >&2
  exit 1
fi
