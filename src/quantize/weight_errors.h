// What rounding has done to the weights of a product.
#pragma once

#include "graph/graph.h"

namespace octavo {

// How the rounded weights of a product differ from the unrounded ones, as sums of squares.
struct WeightErrors {
  double clipping = 0, rounding = 0;
  double range_used = 0;  // The mean over the output channels.
  // In steps of the grid, without what is clipped: the root mean square and the largest.
  double steps = 0, most_steps = 0;
};
// `product` reads its weights from a DQ, and `original` has their shape.
WeightErrors weight_errors(const Graph& graph, const Node& product, const Tensor& original);

}  // namespace octavo
