// A chain's constants in the order in which the kernel reads them.
#pragma once

#include "backends/cuda/bottleneck/pattern.h"

namespace octavo::cuda::bottleneck {

// The pieces of the weights, and then the constants of all links' columns.
std::vector<uint8_t> pack_constants(const Pattern& pattern);

}  // namespace octavo::cuda::bottleneck
