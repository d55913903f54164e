// Runs nodes by their reference arithmetic: slow, plain, and the oracle for everything faster.
#pragma once

#include "graph/graph.h"

namespace octavo {

// Refuses a result that is too large to be meant.
void check_result_size(const Value& result, bool from_constants);

// For the shape of one of the node's outputs: whether only running the node tells it, and what that told.
// Binding refuses sizes that contradict those that were known before.
bool has_found_size(const Node& node, const Shape& output);
void bind_found_sizes(const Node& node, const Shape& output, const Extents& sizes, Bindings& bindings);

// `inputs` has an empty tensor for each omitted input, and `outputs` is as Operator::reference takes it.
// Names the node in errors.
void evaluate_node(const Node& node, std::span<const Tensor> inputs, std::span<Tensor> outputs);
// The same, for a caller that names the node itself.
void evaluate_unnamed(const Node& node, std::span<const Tensor> inputs, std::span<Tensor> outputs);

// Of a late node: its outputs' types and shapes, by its ordinary shape rule. Only the elements of the shaping
// inputs are read.
std::vector<Value> late_outputs(const Node& node, std::span<const Tensor> inputs, size_t count);

// The graph's outputs, by name. Free dimensions are bound from the inputs' shapes.
Batch evaluate_graph(const Graph& graph, const Batch& inputs);

}  // namespace octavo
