// Which operators let a positive factor on each channel through, and where the channels then lie.
#pragma once

#include "graph/graph.h"

namespace octavo {

// The channels of one tensor, as a stretch of a longer numbering.
struct Channels {
  ValueId value;
  // Most significant first. Attention splits channels into heads, on an axis of their own.
  std::vector<int> axes;
  int64_t first = 0;  // The number of its channel 0.

  bool operator==(const Channels&) const = default;
};

int64_t channel_count(const Graph& graph, const Channels& channels);
bool lies_as_image(const Graph& graph, const Channels& channels);

// The inputs of the node that writes `result` which, multiplied by a factor for each channel, multiply the
// result by the same. Empty if there are none.
std::vector<Channels> feeders(const Graph& graph, const Channels& result);
// The result of `reader`, if `input` is among its feeders, and it reads that tensor in no other way.
std::optional<Channels> fed(const Graph& graph, const Channels& input, NodeId reader);

// If the node that writes `result` is an `op_name` with a constant that varies along its channels only: which
// input that is.
std::optional<size_t> channel_constant(const Graph& graph, const Channels& result, std::string_view op_name);

}  // namespace octavo
