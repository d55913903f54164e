// Runs nodes by their reference arithmetic: slow, plain, and the oracle for everything faster.
#pragma once

#include "graph/graph.h"

namespace octavo {

// `inputs` has an empty tensor for each omitted input, and `outputs` comes zeroed. Names the node in errors.
void evaluate_node(const Node& node, std::span<const Tensor> inputs, std::span<Tensor> outputs);

// The graph's outputs, by name. Free dimensions are bound from the inputs' shapes.
Batch evaluate_graph(const Graph& graph, const Batch& inputs);

}  // namespace octavo
