// Which attention tactics are worth timing.
#pragma once

#include "backends/cuda/attention/tactic.h"

namespace octavo::cuda::attention {

// The best guess first. Never empty.
std::vector<Tactic> promising_tactics(const Problem& problem, const Bindings& typical, const Chip& chip);

}  // namespace octavo::cuda::attention
