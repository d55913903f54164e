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

// Carries ranges across the operators that only move data. Warns of names that match no tensor of
// `as_read`, which is `graph` before it was simplified, and of those that it quantizes itself.
GivenRanges match_ranges(const Graph& graph, const Graph& as_read, const RangesFile& file, bool symmetric,
                         const Observer& observer);

// Rounds the tensors of file.readers for just the listed readers, and warns of readers that it cannot find.
// Returns those tensors.
std::set<ValueId> round_as_listed(Graph& graph, const RangesFile& file, bool symmetric,
                                  const Observer& observer);

// If simplifying has folded away tensors of file.readers, makes `graph` anew from `as_read` with those
// rounded.
void restore_listed(Graph& graph, const Graph& as_read, const RangesFile& file, bool symmetric,
                    const Observer& observer);

}  // namespace octavo
