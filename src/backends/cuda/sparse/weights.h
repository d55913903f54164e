// Weights without their zeros, in the order in which the kernel reads them; see kernels/params.h.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/cuda/sparse/tactic.h"

namespace octavo::cuda::sparse {

// `rows` are the weights of hopper::plain_constants().
std::vector<uint8_t> compress(const std::vector<uint8_t>& rows, int element_bytes, const Tactic& tactic,
                              const Tiling& tiling);

}  // namespace octavo::cuda::sparse
