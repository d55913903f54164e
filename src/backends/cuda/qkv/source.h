// The text that configures the kernel.
#pragma once

#include "backends/cuda/nvrtc.h"
#include "backends/cuda/qkv/tactic.h"

namespace octavo::cuda::qkv {

Source source_of(const Problem& problem, const Tactic& tactic, const Chip& chip);

}  // namespace octavo::cuda::qkv
