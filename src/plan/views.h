// What the nodes that only re-index do to a tensor's place, in both directions.
#pragma once

#include "plan/strides.h"

namespace octavo {

// Where the node's output lies if its input lies at `input`. Empty for a Reshape that has to copy. Not for
// Concat.
std::optional<Operand> view_forward(const Graph& graph, const Node& node, Operand input);
// Where the input must lie for the output to lie at `output`. Empty if it has elements that the output lacks.
// Not for Concat.
std::optional<Operand> view_backward(const Graph& graph, const Node& node, Operand output);
// The same for each input of a Concat.
std::vector<Operand> concat_parts(const Graph& graph, const Node& concat, Operand output);
// The order of the input that gives the output this one.
std::optional<Order> order_backward(const Graph& graph, const Node& node, const Order& order);

}  // namespace octavo
