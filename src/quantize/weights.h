// Weights become INT8 constants behind a DQ, symmetric, with a scale for each output channel.
#pragma once

#include "quantize/compensate.h"

namespace octavo {

// Part of the name of a bias that makes up for the rounding of its weights.
constexpr std::string_view kCorrectedMark = "_corrected";

struct WeightJob {
  NodeId product;
  // For each output channel; empty for the largest magnitude.
  std::vector<double> amax;
  // If given, the rounding errors make up for one another, and the bias for their mean.
  std::optional<SeenInput> input;
};

// The largest magnitude at each position along `axis` of FP32 weights; NaN counts as infinite.
std::vector<double> channel_amax(const Tensor& weights, int axis);

// Each product has FP32 constant weights.
void quantize_weights(Graph& graph, const std::vector<WeightJob>& jobs, int threads = 0);

}  // namespace octavo
