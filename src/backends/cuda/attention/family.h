// Fused attention: on tensor cores where the chip and the layer allow it, and otherwise on CUDA cores.
#pragma once

#include "backends/cuda/attention/kernels/params.h"
#include "backends/cuda/attention/tactic.h"
#include "backends/cuda/family.h"

namespace octavo::cuda {

const Family& attention_family();

namespace attention {

// The arguments of a kernel whose items have `tile_queries` each.
Params params_of(const Problem& problem, const Call& call, int tile_queries);

}  // namespace attention

}  // namespace octavo::cuda
