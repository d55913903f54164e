// Chains of INT8 convolutions that stay on the chip, on the tensor cores of sm_90; see kernels/chain.cuh.
//
// pattern.h recognizes a chain, and tactic.h lists the ways to fit it into a multiprocessor. source.h and
// weights.h turn the chosen one into code and constants.
#pragma once

#include "backends/cuda/family.h"

namespace octavo::cuda {

const Family& bottleneck_family();

}  // namespace octavo::cuda
