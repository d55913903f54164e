#!/usr/bin/env bash
# Runs test programs, by default those of the GPU's kernels, under compute-sanitizer. It builds and installs
# nothing. $TOOL picks the tool, $SHARDS the processes for each program, and $LOGS the folder for their output.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

(($#)) || set -- "$root"/build/bin/cuda_*_test
export TOOL=${TOOL:-memcheck} SHARDS=${SHARDS:-2} LOGS=${LOGS:-$root/build/compute-sanitizer}
mkdir -p "$LOGS"
# Without a GPU every test would be skipped, and that would pass.
nvidia-smi --list-gpus

# check PROGRAM SHARD: a shard may never use the GPU, and some tests make the driver refuse on purpose.
check() {
  local name=${1##*/}.$2
  local log=$LOGS/$name.log
  if GTEST_TOTAL_SHARDS=$SHARDS GTEST_SHARD_INDEX=$2 compute-sanitizer --tool "$TOOL" --error-exitcode 1 \
    --require-cuda-init no --report-api-errors no --print-limit 5 "$1" >"$log" 2>&1; then
    echo "$name, in $SECONDS s: $(grep -E '^\[  (PASSED|SKIPPED) +\] [0-9]|SUMMARY' "$log" | paste -s -d ' ')"
  else
    printf '%s\n' "$name FAILED; see $log" "$(grep -m 12 -E '^=========|FAILED|Failure' "$log")"
    return 1
  fi
}
export -f check

for program in "$@"; do
  for ((shard = 0; shard < SHARDS; ++shard)); do printf '%s\0' "$program" "$shard"; done
done | xargs -0 -n 2 -P "$(nproc)" bash -c 'check "$@"' check
