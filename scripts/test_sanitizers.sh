#!/usr/bin/env bash
# Runs the C++ tests that need no GPU under AddressSanitizer and UBSan, and those of threads under
# ThreadSanitizer. With --build it only builds them.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$root"

need_packages "${build_packages[@]}" "${test_packages[@]}" clang-22 libclang-rt-22-dev llvm-22

# build FOLDER SANITIZERS OPTION...: the programs of the tests that these options of CTest choose.
build() {
  cmake -S . -B "$1" -G Ninja -DCMAKE_CXX_COMPILER=clang++-22 -DOCTAVO_TESTS=ON -DOCTAVO_SANITIZE="$2" \
    --log-level=WARNING
  ctest --test-dir "$1" --show-only "${@:3}" | sed -n 's/^ *Test *#[0-9]*: \(.*\)/\1_test/p' |
    GLIBC_TUNABLES=$huge_pages xargs cmake --build "$1" --parallel "$(nproc)" --target planted_bug
}

# detects FOLDER BUG REPORT: whether the sanitizer stops a planted bug with that report.
detects() {
  local output
  ! output=$(timeout 60 "$1/bin/planted_bug" "$2" 2>&1) && [[ $output == *"$3"* ]] && return
  printf '%s\n' "$output" "The sanitizer did not report a planted $2." >&2
  return 1
}

# run FOLDER OPTION...
run() {
  ctest --test-dir "$@" --parallel "$(nproc)" --output-on-failure --no-tests=error
}

not_cuda=(--exclude-regex '^cuda_') threaded=(--tests-regex '^(cpu|engine)$')
build build/address address,undefined "${not_cuda[@]}"
build build/thread thread "${threaded[@]}"
[[ ${1:-} != --build ]] || exit 0

# Tests ask for more memory than there is, and a fork's child starts threads.
export ASAN_OPTIONS=allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1:die_after_fork=0
if ! detects build/address leak 'detected memory leaks'; then
  echo "LEAKS ARE NOT CHECKED: LeakSanitizer needs ptrace, which a container gets from --cap-add SYS_PTRACE." >&2
  ASAN_OPTIONS+=:detect_leaks=0
fi
detects build/address overrun heap-buffer-overflow
detects build/address overflow 'signed integer overflow'
# This code is about 15 times slower, so by default it tries fewer random graphs and one level of kernels, and
# leaves the longest sweeps to the plain build.
other_levels='*/portable:*/dotprod:*/avxvnni:*/avx512:*/vnni:*/amx'
sweeps='*.TokensAreCloseInGpuLayouts:SkippedPadding.Leaves*:Attention.IsRecognizedIn*'
OCTAVO_TEST_ROUNDS=${OCTAVO_TEST_ROUNDS:-0.1} GTEST_FILTER=${GTEST_FILTER:--$other_levels:$sweeps} \
  run build/address "${not_cuda[@]}"

if ! detects build/thread race 'data race'; then
  echo "Where addresses are very random, allow personality(2) or run: sysctl vm.mmap_rnd_bits=28" >&2
  exit 1
fi
GTEST_FILTER='ThreadPool.*:CpuQueue.*:CpuTasks.*:ManyContexts.*:Api.*' run build/thread "${threaded[@]}"
