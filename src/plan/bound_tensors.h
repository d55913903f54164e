// Some tensors follow from the inputs' shapes and constants alone: a Range, a causal mask, a table of sines.
// The host computes those once, when shapes are bound, and they need no layer.
#pragma once

#include <functional>

#include "graph/graph.h"

namespace octavo {

// By node. What a view or a kernel spreads out more cheaply than the host could is left to them.
std::vector<bool> find_bound_nodes(const Graph& graph);

// Computes a size, or the result of a bound node. It refers to nothing in the graph.
std::function<Tensor(const Bindings&)> bound_computation(const Graph& graph, ValueId value, DType dtype);
// The sizes that such a computation reads. None for any other function.
Shape sizes_behind(const std::function<Tensor(const Bindings&)>& compute);

}  // namespace octavo
