// Weights become INT8 constants behind a DQ, symmetric, with a scale for each output channel.
#pragma once

#include "graph/graph.h"

namespace octavo {

struct WeightJob {
  NodeId product;
  // For each output channel; empty for the largest magnitude.
  std::vector<double> amax;
  // Rounds so that the errors of a window's taps cancel, since neighbouring pixels are alike.
  bool balance_taps = false;
  // The mean of each input channel. If given, the bias takes back the mean error that rounding causes.
  std::vector<double> input_means;
};

// The axis of a product's weights that runs along its output channels.
int output_channel_axis(const Node& product, int weight_rank);
// The largest magnitude at each position along `axis` of FP32 weights; NaN counts as infinite.
std::vector<double> channel_amax(const Tensor& weights, int axis);

// Each product has FP32 constant weights, and may be replaced by a node of the same name.
void quantize_weights(Graph& graph, const std::vector<WeightJob>& jobs, int threads = 0);

}  // namespace octavo
