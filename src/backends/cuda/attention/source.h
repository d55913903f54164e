// The text that configures an attention kernel.
#pragma once

#include "backends/cuda/attention/tactic.h"
#include "backends/cuda/nvrtc.h"

namespace octavo::cuda::attention {

Source source_of(const Problem& problem, const Tactic& tactic);

}  // namespace octavo::cuda::attention
