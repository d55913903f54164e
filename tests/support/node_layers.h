// Layers that run one node whole, for kernel tests.
#pragma once

#include "support/layers.h"

namespace octavo::testing {

// `node` comes from make_node(); its inputs are set here. An operand that is `quantized` is FP32 to the node,
// and so is an FP16 one. An empty operand stands for an omitted input. Inputs that decide shapes must be
// among `constants`. The outputs are dense, and have the node's types.
Layer make_node_layer(Node node, const std::vector<std::optional<Operand>>& inputs,
                      const std::map<int, Tensor>& constants = {}, int outputs = 1);

}  // namespace octavo::testing
