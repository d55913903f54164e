// The text that configures an attention kernel.
#pragma once

#include "backends/cuda/attention/tactic.h"
#include "backends/cuda/nvrtc.h"

namespace octavo::cuda::attention {

Source source_of(const Problem& problem, const Tactic& tactic);

// Members of a Config: what the softmax and the stores need to know of the layer,
std::string layer_members(const Problem& problem);
// and accumulate(d, a, b): d (64 x width) += a (64 x 16, in registers) * b (16 x width).
std::string accumulate_function(int width);

}  // namespace octavo::cuda::attention
