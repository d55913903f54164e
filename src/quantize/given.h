// The ranges that do not come from calibration: the user's file and the model's own Q nodes, matched to the
// tensors of the simplified graph.
#pragma once

#include "quantize/ranges_file.h"
#include "quantize/scales.h"

namespace octavo {

struct GivenRange {
  Rounding grid;
  std::string fault;  // As range_fault(); there is no grid if it is not empty.
  bool from_model = false;
};

struct GivenRanges {
  std::map<ValueId, GivenRange> tensors;
  std::map<NodeId, std::vector<double>> weights;  // By product: the amax of each output channel.
};

GivenRange given_range(const Range& range, bool symmetric);
// Whether a Q or DQ node writes or reads the tensor, perhaps under another name or, for weights, transposed.
bool has_own_scale(const Graph& graph, ValueId id);

// Carries ranges across the operators that only move data. Warns of names that match no tensor of
// `as_read`, which is `graph` before it was simplified, and of those that it quantizes itself.
GivenRanges match_ranges(const Graph& graph, const Graph& as_read, const RangesFile& file, bool symmetric,
                         const Observer& observer);

}  // namespace octavo
