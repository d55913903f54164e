// What `auto` expects of each channel on data that it has not seen.
#pragma once

#include "quantize/observe.h"

namespace octavo {

struct ChannelStatistics {
  double mean = 0, variance = 0;
  double active = 0;  // The share of its values that are not next to zero, and so get rounding errors.
  Range reach;        // Its best range, if it had a grid to itself. This need not include zero.
};

using Statistics = std::map<ValueId, std::vector<ChannelStatistics>>;

// Each channel's values, with the tails that further samples would add, within `bounds`.
std::vector<std::vector<Distribution::Point>> expected_values(const Observed& observed, const Range& bounds);

// Of the tensors whose channels were told apart, and whose range has no fault.
Statistics summarize(const Graph& graph, const Observations& observations, int threads);

}  // namespace octavo
