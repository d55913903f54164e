#!/usr/bin/env bash
# Tests octavo.torch on the oldest PyTorch that it supports, with the wheel that scripts/wheel.sh has left.
# Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$root"

need_python test
environment=$root/build/torch
packages=(-r scripts/requirements/torch.txt)
if command -v micromamba >/dev/null; then
  # conda-forge has a build for CPUs, of 180 MB in all. PyPI's brings gigabytes of CUDA.
  version=$(python -c 'import sysconfig; print(sysconfig.get_python_version())')
  [[ -x $environment/bin/python ]] || micromamba create --quiet --yes --prefix "$environment" \
    --channel conda-forge "python=$version" 'pytorch=2.10.0=cpu_generic*'
else
  python -m venv --without-pip "$environment"
  packages+=(torch==2.10.0)
fi
install=(pip --python "$environment/bin/python" install --quiet --disable-pip-version-check --no-compile)
"${install[@]}" "${packages[@]}"
"${install[@]}" --force-reinstall --no-deps build/wheel/octavo-*.whl

# The example takes as long as all the rest, which share their prepared models.
OMP_NUM_THREADS=1 "$environment/bin/python" -m pytest tests/python/qat --numprocesses 2 --dist loadgroup "$@"
