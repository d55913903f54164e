// The chain of a transformer's merged Q, K and V product and its attention, as one kernel on sm_90.
#pragma once

#include "backends/cuda/family.h"

namespace octavo::cuda {

const Family& qkv_family();

}  // namespace octavo::cuda
