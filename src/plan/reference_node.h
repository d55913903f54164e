// The meaning of a NodeCall, over host memory: its operator's reference arithmetic.
#pragma once

#include <span>

#include "plan/layer.h"

namespace octavo {

// Input `index` of the node, dense and in the node's type, from a view of the operand that holds it. It may
// share the view's memory.
Tensor node_argument(const Layer& layer, size_t index, const View& view);

// One view for each of the layer's operands. Refuses what the operator does, such as an index out of bounds.
void run_node_reference(const Layer& layer, std::span<const View> inputs, std::span<const View> outputs);

}  // namespace octavo
