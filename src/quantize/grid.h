// A range says which values matter; a Rounding is the grid of 256 values that a tensor is rounded to.
#pragma once

#include "graph/patch.h"
#include "rewrite/rounding.h"

namespace octavo {

// In doubles, so that a scale survives the trip through a range exactly.
struct Range {
  double low = 0, high = 0;

  double amax() const;
  Range joined(const Range& other) const;
};

// Completes "the range of x ...", or is empty for a range that gives a grid.
std::string range_fault(const Range& range);

// How far a grid may depart from signed INT8 with zero point 0.
enum class Freedom {
  kNone,
  kUnsigned,   // UINT8 for a range without negatives
  kLopsided,   // also a zero point, where one side is under half of the other
  kZeroPoint,  // a zero point for every range that is not symmetric
};

Rounding grid_for(const Range& range, Freedom freedom);
// The range from which grid_for(range, Freedom::kZeroPoint) gives the same values again.
Range range_of(const Rounding& grid);

// A grid of that type for the same range. INT8 gets zero point 0.
Rounding with_type(const Rounding& grid, DType dtype);

// Adds a Q and a DQ after `value`, and returns the DQ's result.
ValueId add_rounding(Patch& patch, const Graph& graph, ValueId value, const Rounding& grid);

// Whether the node's outputs hold only elements of copied_inputs(), so that rounding commutes with it.
bool only_moves(const Graph& graph, const Node& node);
// The same, or Relu: its results lie on its input's grid.
bool keeps_grid(const Graph& graph, const Node& node);
std::vector<ValueId> copied_inputs(const Node& node);

}  // namespace octavo
