// Causal masks, however they are made: by comparing Ranges, or from a constant, and through any arithmetic.
#pragma once

#include "graph/graph.h"

namespace octavo {

// Over the last two axes of a tensor: the element at (query, key) is `seen` if key <= query + ahead, and
// `hidden` otherwise. Truth is 1 or 0.
struct Triangle {
  Dim ahead;
  float seen, hidden;
};

// `scores` is the shape that the value broadcasts to.
std::optional<Triangle> triangle_of(const Graph& graph, ValueId id, const Shape& scores);

}  // namespace octavo
