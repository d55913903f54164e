// Products with 2:4 sparse weights on the tensor cores of every chip from sm_80, in INT8 and FP16.
#pragma once

#include "backends/cuda/family.h"

namespace octavo::cuda {

// An untimed build takes the first candidate, so the family is asked twice. Before the dense kernels, as the
// `favourite`, it lists the tactics that should beat them. After them it lists the others.
const Family& sparse_family(bool favourite);

}  // namespace octavo::cuda
