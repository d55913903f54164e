// Picks the tactics that are worth timing, by a model of a multiprocessor.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/cuda/mma/tactic.h"

namespace octavo::cuda::warp_mma {

// The best guess comes first. `rows` counts the grid's positions.
std::vector<Tactic> promising_tactics(const Lowered& problem, int64_t rows, const Chip& chip,
                                      bool sparse = false);

}  // namespace octavo::cuda::warp_mma
