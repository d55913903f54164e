// The text that instantiates kernels/gemm.cuh.
#pragma once

#include "backends/cuda/nvrtc.h"
#include "backends/cuda/sparse/tactic.h"

namespace octavo::cuda::sparse {

// Config::Sum, and Config::mma for 64 filters by so many rows. Held weights are registers, and others a
// descriptor.
std::string mma_function(DType input, int rows, bool held);

Source source_of(const Lowered& problem, const Tactic& tactic, const Tiling& tiling);

}  // namespace octavo::cuda::sparse
