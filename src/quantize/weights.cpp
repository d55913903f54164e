#include "quantize/weights.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>

#include "base/arrays.h"
#include "base/parallel.h"
#include "graph/patch.h"
#include "ops/registry.h"

namespace octavo {
namespace {

// Calls visit(channel, first, count) for each run of elements at one position along `axis`.
template <class Visit>
void for_each_run(const Tensor& tensor, int axis, Visit visit) {
  const int64_t run = dense_strides(tensor.shape())[axis], channels = tensor.shape()[axis];
  for (int64_t first = 0; first < tensor.size();)
    for (int64_t channel = 0; channel < channels; ++channel, first += run) visit(channel, first, run);
}

struct Rounded {
  int axis = 0;
  Tensor codes;
  std::vector<float> scales;
  std::vector<double> corrections;  // For the bias; may be empty.
};

Rounded round_weights(const Graph& graph, const WeightJob& job) {
  const Node& node = graph.node(job.product);
  const Tensor weights = graph.constant(node.input(1));
  Rounded result{output_channel_axis(node, weights.rank()), Tensor(DType::kInt8, weights.shape())};
  for (const double amax : job.amax.empty() ? channel_amax(weights, result.axis) : job.amax)
    result.scales.push_back(amax == 0 ? 1 : std::max<float>(amax / 127, FLT_MIN));

  const std::span<const float> values = weights.values<float>();
  const std::span<int8_t> codes = result.codes.values<int8_t>();
  // Divides as QuantizeLinear does, so that given ranges give the codes that training had.
  for_each_run(weights, result.axis, [&](int64_t channel, int64_t first, int64_t count) {
    const float scale = result.scales[channel];
    for (int64_t i = first; i < first + count; ++i)
      codes[i] = static_cast<int8_t>(std::lrint(std::clamp(values[i] / scale, -128.0F, 127.0F)));
  });

  if (job.input) {
    // The taps of a strided ConvTranspose go to different pixels, so no one bias suits them all.
    const bool transposed = node.is("ConvTranspose");
    result.corrections = compensate(filters_of(graph, node), weights, result.scales, *job.input, transposed,
                                    !transposed && bias_of(graph, job.product), result.codes);
  }
  return result;
}

void replace_weights(Graph& graph, NodeId id, const Rounded& rounded) {
  const ValueId old = graph.node(id).input(1);
  const std::string name = graph.value(old).name;
  const Extents channels{std::ssize(rounded.scales)};
  Patch patch(graph);
  const ValueId codes = patch.add_constant(name + "_quantized", rounded.codes);
  const ValueId scale = patch.add_constant(name + "_scale", float_tensor(channels, rounded.scales));
  const ValueId zero = patch.add_constant(name + "_zero_point", Tensor(DType::kInt8, channels));
  Node dequantize = make_node("DequantizeLinear", name + "_dequantize", {codes, scale, zero},
                              {{{"axis", int64_t{rounded.axis}}}});
  patch.rewire(id, 1, patch.add_node(std::move(dequantize), name + "_dequantized"));
  patch.apply(graph);
  if (graph.value(old).readers.empty() && !graph.is_output(old)) graph.add_alias(codes, name);
}

}  // namespace

std::vector<double> channel_amax(const Tensor& weights, int axis) {
  const std::span<const float> values = weights.values<float>();
  std::vector<double> amax(weights.shape()[axis]);
  for_each_run(weights, axis, [&](int64_t channel, int64_t first, int64_t count) {
    float largest = 0;
    for (const float value : values.subspan(first, count))
      largest = std::max(largest, std::isnan(value) ? INFINITY : std::abs(value));
    amax[channel] = std::max<double>(amax[channel], largest);
  });
  return amax;
}

void quantize_weights(Graph& graph, const std::vector<WeightJob>& jobs, int threads) {
  std::vector<Rounded> rounded(jobs.size());
  // The largest go first, so that the threads finish together.
  std::vector<size_t> order(jobs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](size_t i) {
    return graph.constant(graph.node(jobs[i].product).input(1)).size();
  });
  parallel_for(jobs.size(), threads,
               [&](size_t i) { rounded[order[i]] = round_weights(graph, jobs[order[i]]); });
  for (size_t i = 0; i < jobs.size(); ++i) {
    replace_weights(graph, jobs[i].product, rounded[i]);
    if (!rounded[i].corrections.empty())
      add_to_bias(graph, jobs[i].product, rounded[i].corrections, kCorrectedMark);
  }
}

}  // namespace octavo
