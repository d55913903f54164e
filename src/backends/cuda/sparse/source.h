// The text that instantiates kernels/gemm.cuh.
#pragma once

#include "backends/cuda/nvrtc.h"
#include "backends/cuda/sparse/tactic.h"

namespace octavo::cuda::sparse {

Source source_of(const Lowered& problem, const Tactic& tactic, const Tiling& tiling);

}  // namespace octavo::cuda::sparse
