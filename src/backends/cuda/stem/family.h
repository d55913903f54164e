// A network's first convolution and the maximum pool after it, as one kernel; see pooled.cuh.
#pragma once

#include "backends/cuda/family.h"

namespace octavo::cuda {

const Family& stem_family();

}  // namespace octavo::cuda
