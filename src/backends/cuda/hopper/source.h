// The text that instantiates a kernel template: the layer's steps and a struct of constants.
#pragma once

#include "backends/cuda/hopper/tactic.h"
#include "backends/cuda/nvrtc.h"

namespace octavo::cuda::hopper {

Source source_of(const Lowered& problem, const Tactic& tactic);

}  // namespace octavo::cuda::hopper
