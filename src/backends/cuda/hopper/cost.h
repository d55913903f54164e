// Which tactics are worth compiling and timing. The model only has to put the winner among the first few.
#pragma once

#include "backends/cuda/hopper/tactic.h"

namespace octavo::cuda::hopper {

// Best guess first.
std::vector<Tactic> promising_tactics(const Lowered& problem, const Grid& grid, const Chip& chip);

}  // namespace octavo::cuda::hopper
