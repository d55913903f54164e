// The time that a gemm tactic takes within a chain of matrix products. The constants are fitted to the layers
// of a transformer on an H100, from 128 to 16,384 rows.
#pragma once

#include "backends/cuda/hopper/tactic.h"

namespace octavo::cuda::hopper {

// What an epilogue issues for one element.
double epilogue_instructions(const Lowered& problem);

double estimate_matrix_cycles(const Lowered& problem, const Tactic& tactic, const Tiling& tiling,
                              const Schedule& schedule, const Chip& chip);

}  // namespace octavo::cuda::hopper
