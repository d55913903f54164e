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

}  // namespace octavo::cuda::hopper
