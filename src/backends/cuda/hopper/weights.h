// A product's constants in the order in which the kernels read them; see ProductParams.
#pragma once

#include "backends/cuda/hopper/tactic.h"

namespace octavo::cuda::hopper {

struct PackedConstants {
  std::vector<uint8_t> weights;
  std::vector<ColumnGroup> columns;
  std::vector<int32_t> borders;
};

PackedConstants pack_constants(const Lowered& problem, const Tactic& tactic);

// For kernels with a layout of their own, and products with one group. The filters keep their order, and are
// rounded up to 16. The weights are [filter][pass][tap][bytes], with a tap's bytes rounded up to `k`.
PackedConstants plain_constants(const Lowered& problem, int k);

}  // namespace octavo::cuda::hopper
