// The text that instantiates the chain kernel: each link's steps, and a struct of constants.
#pragma once

#include "backends/cuda/bottleneck/tactic.h"
#include "backends/cuda/nvrtc.h"

namespace octavo::cuda::bottleneck {

Source source_of(const Pattern& pattern, const Tactic& tactic, const Chip& chip);

}  // namespace octavo::cuda::bottleneck
