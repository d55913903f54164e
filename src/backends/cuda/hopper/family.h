// Convolutions and matrix products in INT8 and FP16 on the tensor cores of sm_90, by wgmma and the copy
// engine.
//
// lowering.h restates a Product as one plain convolution, tactic.h lists the ways to tile that, and cost.h
// ranks them. source.h, weights.h and kernel.h turn the chosen one into code, constants and launches.
// unfold.h first rewrites the few convolutions that do not suit the copy engine.
#pragma once

#include "backends/cuda/family.h"

namespace octavo::cuda {

const Family& hopper_family();

}  // namespace octavo::cuda
