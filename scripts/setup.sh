# Set-up that the scripts share. Sourcing it sets $root, the top of the repository.
# shellcheck shell=bash disable=SC2034

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PYTHONPATH=$root

build_packages=(g++ cmake ninja-build libcli11-dev libfmt-dev libhwy-dev libjpeg-dev libminizip-dev libpng-dev
  libprotozero-dev libxxhash-dev nlohmann-json3-dev zlib1g-dev)
test_packages=(libgmock-dev libgtest-dev librapidcheck-dev)
# With this in GLIBC_TUNABLES, clang takes a tenth less time.
huge_pages=glibc.malloc.hugetlb=1

# need_packages NAME...: installs those of Debian's packages that are missing.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here, so these Debian packages or their equivalents must be present: $*" >&2
    return
  fi
  local missing=() as_root=() package
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing. As root, run: apt-get install ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  # Scripts that run at once take turns, since apt-get fails rather than waits.
  local in_turn=(flock "$root/scripts/setup.sh" "${as_root[@]}")
  "${in_turn[@]}" apt-get update -qq >&2
  "${in_turn[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

# need_python SET: installs scripts/requirements/SET.txt in .venv, and puts that first on the PATH.
need_python() {
  local environment=$root/.venv
  if [[ ! -x $environment/bin/pip ]]; then
    need_packages ca-certificates python3 python3-venv
    python3 -m venv "$environment"
  fi
  export PATH=$environment/bin:$PATH
  pip install --quiet --disable-pip-version-check -r "$root/scripts/requirements/$1.txt" >&2
}

# need_nvrtc: with NVRTC from PyPI, the GPU's kernels compile on a machine that has no CUDA toolkit.
need_nvrtc() {
  [[ -z ${OCTAVO_NVRTC:-} ]] || return 0
  need_python nvrtc
  OCTAVO_NVRTC=$(find "$root/.venv" -name 'libnvrtc.so.13' -print -quit)
  export OCTAVO_NVRTC
}
