// Convolutions and matrix products in INT8 and FP16 on the tensor cores of any chip from sm_75, by mma.sync.
// On sm_90 it takes only the windows that the wgmma family cannot.
//
// The lowering, the order of the weights, the epilogue and the unfolding are that family's (../hopper).
// tactic.h says how a product can be tiled, cost.h ranks the ways, and kernel.h turns one into code and
// launches. cells.h first rewrites a network's stem.
#pragma once

#include "backends/cuda/family.h"

namespace octavo::cuda {

const Family& mma_family();

}  // namespace octavo::cuda
