// Nodes that scale or shift each channel of a product's result by a constant.
#pragma once

#include "graph/graph.h"

namespace octavo {

// y = x * gain[k] + shift[k]
struct Affine {
  std::vector<float> gain, shift;
};

// `node` as such a function of its input `x`, whose channels are on `axis`.
std::optional<Affine> affine_of(const Graph& graph, const Node& node, ValueId x, int axis);

// One value for each position on `axis`, if `constant` broadcasts to `shape` and varies along no other axis.
std::optional<std::vector<float>> channel_values(const Tensor& constant, const Shape& shape, int axis);

}  // namespace octavo
