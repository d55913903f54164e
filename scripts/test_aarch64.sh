#!/usr/bin/env bash
# Cross-builds the CPU back end's tests for aarch64, and runs them under QEMU on a core with the dot product
# and on one without. With --program it cross-builds the whole program instead, and passes further arguments
# to CMake.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$root"

need_packages g++-aarch64-linux-gnu qemu-user cmake ninja-build libfmt-dev libhwy-dev

# unpack_arm64 FOLDER PACKAGE...: with package lists of its own, so that the system gains no architecture.
unpack_arm64() {
  local folder=$1 archive
  shift
  [[ ! -d $folder ]] || return 0
  local scratch=$folder.partial
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Languages=none
    -o "Dir::State::Lists=$scratch/lists" -o Dir::State::Status=/dev/null -o "Dir::Cache=$scratch"
    -o "APT::Sandbox::User=$(id -un)")
  rm -rf "$scratch"
  mkdir -p "$scratch/lists/partial"
  "${apt[@]}" update
  (cd "$scratch" && "${apt[@]}" download "$@")
  for archive in "$scratch"/*.deb; do dpkg-deb --extract "$archive" "$scratch/files"; done
  mv "$scratch/files" "$folder"
  rm -rf "$scratch"
}

# build FOLDER CMAKE_ARGUMENT...
build() {
  cmake -S . -B "$@" -G Ninja --toolchain cmake/aarch64.cmake -DCMAKE_FIND_ROOT_PATH="$libraries" \
    --log-level=WARNING --no-warn-unused-cli
  cmake --build "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

libraries=$root/build/aarch64/libraries
unpack_arm64 "$libraries" libgmock-dev libgtest-dev libjpeg62-turbo-dev libminizip-dev libpng-dev \
  libxxhash-dev zlib1g-dev

if [[ ${1:-} == --program ]]; then
  need_packages libcli11-dev libprotozero-dev nlohmann-json3-dev
  build build/aarch64/program "${@:2}"
  exec qemu-aarch64 -L /usr/aarch64-linux-gnu build/aarch64/program/bin/octavo --version
fi

build build/aarch64/cpu -DOCTAVO_CPU_TESTS_ONLY=ON

# emulate CORE LEVEL FILTER: runs some tests, and makes sure that the core's own level was among them.
emulate() {
  local log=build/aarch64/$1.log
  if qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu "$1" build/aarch64/cpu/bin/cpu_test --gtest_filter="$3" \
    >"$log" 2>&1 && grep -q "OK \] CpuProduct.*/$2" "$log"; then
    echo "$1, at level $2: $(grep -F '[  PASSED  ]' "$log")"
  else
    cat "$log"
    echo "The tests failed on $1, or did not reach the level $2." >&2
    return 1
  fi
}

# The levels differ only in products, so the older core runs only those. It is also offered the newer level,
# which it must skip. QEMU 7 aborts when the child of a fork() starts a thread.
emulate cortex-a76 dotprod '-*/portable:*/neon:*ChildOfAFork' &
newer=$!
status=0
emulate cortex-a53 neon 'CpuProduct.*:CpuDepthwise.*:CpuEpilogue.EveryWidth*-*/portable:*Loud*:*LineUp*' || status=1
wait "$newer" || status=1
exit "$status"
