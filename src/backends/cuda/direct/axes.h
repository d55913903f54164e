// Merges a tensor's axes into as few loops as its strides allow. Strides are symbolic, so the loops hold at
// every binding.
#pragma once

#include "backends/cuda/direct/walk_params.h"
#include "plan/layer.h"

namespace octavo::cuda {

// Axes that every operand lets merge into one loop, the innermost first. With none, the extent is 1.
using Axes = std::vector<int>;
using Operands = std::vector<const Operand*>;

// 0 to count - 1.
Axes first_axes(size_t count);

// Binds every free dimension to one large size, for choices that only affect speed.
Bindings guess_sizes(const Operands& operands);

// The loops over `axes`, in the order in which operands[0] lies in memory. Axes of size 1 are left out. Each
// axis in `apart` gets a loop of its own, whatever its size.
std::vector<Axes> merge_axes(const Axes& axes, const Operands& operands, const Axes& apart = {});

Access access_of(const Operand& operand, const Axes& axes);
int64_t extent_of(const Axes& axes, const Extents& shape);

}  // namespace octavo::cuda
