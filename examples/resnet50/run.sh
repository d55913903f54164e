#!/usr/bin/env bash
# Classifies a folder of your own pictures with a pretrained ResNet-50, in FP32 and in INT8.
# The first run installs PyTorch and downloads the model from Hugging Face.
set -euo pipefail
source "$(dirname "$0")/../../scripts/setup.sh"

"$root/scripts/build.sh" >&2
need_python models
need_nvrtc
python -m examples.resnet50.classify "$@"
