// Tensors of whole numbers that only count positions: a Range, a constant arange, and their views and sums.
// Exporters compute masks and indices from these, and knowing their values makes most of that work vanish.
#pragma once

#include "ops/geometry.h"
#include "rewrite/rule.h"

namespace octavo {

// The element at an index is `first` plus, for each axis, its step times the position along it.
struct Positions {
  Dim first;
  Shape steps;  // 0 along an axis of size 1.

  std::vector<int> varying_axes() const;
};

std::optional<Positions> positions_of(const Graph& graph, ValueId id);
// Of the elements at one place along the last axis, as GatherND's indices hold them.
std::optional<Positions> positions_of(const Graph& graph, ValueId id, int64_t place);

// For Less, LessOrEqual, Greater and GreaterOrEqual: numbers that are negative exactly where it is false.
std::optional<Positions> margin_of(const Graph& graph, const Node& comparison);

// As slicing_of(), but a start beyond the end is left as it is, which matters to no element.
std::optional<Slicing> unclamped_slicing_of(const Graph& graph, const Node& slice);

}  // namespace octavo
