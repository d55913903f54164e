// How much an error in each channel of a tensor matters downstream: the power that reaches the outputs from
// noise of power 1. It is carried backwards through the weights and through how often each activation passes
// its input, as if all errors were independent. So it compares channels and neighbouring tensors, and no
// more.
#pragma once

#include "quantize/placement.h"
#include "quantize/statistics.h"

namespace octavo {

using ChannelWeights = std::vector<double>;

struct Importance {
  std::map<ValueId, ChannelWeights> of_rounding;  // For each tensor with statistics, to those that round it.
  std::map<NodeId, ChannelWeights> of_result;     // For each product with float filters.
};

Importance estimate_importance(const Graph& graph, const std::vector<Read>& reads,
                               const Observations& observations, const Statistics& statistics);

// The importance of a product's input channels, from that of its result.
ChannelWeights importance_of_inputs(const Graph& graph, const Node& product, const ChannelWeights& result);

}  // namespace octavo
