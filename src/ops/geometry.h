// Where windowed and indexing operators read. The reference arithmetic and the planner both ask here.
#pragma once

#include "graph/graph.h"

namespace octavo {

// One entry for each spatial axis. Any auto_pad is resolved. A ConvTranspose's pads are what it crops, and
// may be negative at the end, where output_padding adds to the result.
struct Window {
  Extents size, strides, dilations, pad_before, pad_after;
};

// For Conv, ConvInteger, ConvTranspose, MaxPool and AveragePool. Empty if the pads depend on a free size.
std::optional<Window> window_of(const Graph& graph, const Node& node);

// What each output position along one axis reads: `taps` positions of the input, -1 for the fill value.
struct AxisTable {
  int taps = 1;
  std::vector<int32_t> positions;  // [output size][taps]
  std::vector<float> weights;      // The same shape; empty if there is one tap.
};

// A Resize or Pad node with constant parameters, as a table for each axis that it changes.
struct Resampling {
  struct Axis {
    int axis, taps;
    // Given the axis' size in the input and in the output. Refers to nothing in the graph.
    std::function<AxisTable(int64_t from, int64_t to)> table;
  };
  std::vector<Axis> axes;  // Ascending.
  float fill = 0;
};

// Empty if a parameter is known only at run time, or the number of taps depends on a free size.
std::optional<Resampling> resampling_of(const Graph& graph, const Node& node);

// For each axis of a Slice's input, the first position and the step. Empty if they depend on data.
struct Slicing {
  Shape starts;
  Extents steps;
};
std::optional<Slicing> slicing_of(const Graph& graph, const Node& node);
// The first positions, from the tensors themselves. Only the shape of the first is read.
Extents slice_starts(std::span<const Tensor> inputs);

}  // namespace octavo
