// Fused attention: on tensor cores where the chip and the layer allow it, and otherwise on CUDA cores.
#pragma once

#include "backends/cuda/family.h"

namespace octavo::cuda {

const Family& attention_family();

}  // namespace octavo::cuda
