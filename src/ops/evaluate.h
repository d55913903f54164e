// Runs nodes by their reference arithmetic: slow, plain, and the oracle for everything faster.
#pragma once

#include "graph/graph.h"

namespace octavo {

// For the shape of one of the node's outputs: whether only running the node tells it, and what that told.
bool has_found_size(const Node& node, const Shape& output);
void bind_found_sizes(const Node& node, const Shape& output, const Extents& sizes, Bindings& bindings);

// `inputs` has an empty tensor for each omitted input, and `outputs` is as Operator::reference takes it.
// Names the node in errors.
void evaluate_node(const Node& node, std::span<const Tensor> inputs, std::span<Tensor> outputs);

// The graph's outputs, by name. Free dimensions are bound from the inputs' shapes.
Batch evaluate_graph(const Graph& graph, const Batch& inputs);

}  // namespace octavo
