// Kernels compute in FP32, which holds whole numbers only up to 2^24. A node on integers may become a step
// if its values provably stay below that, or if rounding the larger ones cannot change its result.
#pragma once

#include "graph/graph.h"

namespace octavo {

struct WholeRange {
  double low = 0, high = 0;
  std::vector<Assumption> assumptions;  // Free sizes are taken to be modest, and binding checks that.

  double magnitude() const { return std::max(-low, high); }
};

// Empty unless every element is a whole number.
std::optional<WholeRange> whole_range(const Graph& graph, ValueId value);

// For a node that reads or writes integers: empty unless FP32 gives its very result, and else what that
// assumes.
std::optional<std::vector<Assumption>> exact_in_float(const Graph& graph, const Node& node);

inline bool is_index_type(DType dtype) { return dtype == DType::kInt32 || dtype == DType::kInt64; }

}  // namespace octavo
