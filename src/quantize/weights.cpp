#include "quantize/weights.h"

#include <cfloat>
#include <cmath>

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
  std::vector<double> mean_errors;  // By output channel; empty if not known.
};

// Moves the codes that were nearest to a tie, until the window's errors sum to at most half a step. A weight
// that is exactly zero has no error and never moves, so sparsity patterns survive.
void balance_window(std::span<const float> weights, float scale, std::span<int8_t> codes) {
  float sum = 0;
  for (size_t i = 0; i < codes.size(); ++i) sum += weights[i] / scale - codes[i];
  const int direction = sum > 0 ? 1 : -1;
  for (long moves = std::abs(std::lrint(sum)); moves > 0; --moves) {
    int8_t* best = nullptr;
    float largest = 0;
    for (size_t i = 0; i < codes.size(); ++i) {
      const float error = direction * (weights[i] / scale - codes[i]);
      if (error <= largest || std::abs(codes[i] + direction) > 127) continue;
      largest = error;
      best = &codes[i];
    }
    if (best == nullptr) return;
    *best += direction;
  }
}

std::vector<double> mean_errors(const Node& node, const Tensor& weights, const Rounded& rounded,
                                const std::vector<double>& means) {
  const Extents& shape = weights.shape();
  const int64_t taps = weights.size() / (shape[0] * shape[1]);
  const int64_t per_group = shape[0] / node.attributes.integer("group", 1);
  const float* weight = weights.values<float>().data();
  const int8_t* code = rounded.codes.values<int8_t>().data();
  std::vector<double> errors(rounded.scales.size());
  for (int64_t i = 0; i < shape[0]; ++i) {
    const int64_t group_start = i / per_group * shape[1];
    for (int64_t j = 0; j < shape[1]; ++j) {
      const int64_t out = rounded.axis == 0 ? i : j, in = rounded.axis == 0 ? group_start + j : i;
      double error = 0;
      for (int64_t tap = 0; tap < taps; ++tap) error += *code++ * rounded.scales[out] - *weight++;
      errors[out] += error * means[in];
    }
  }
  return errors;
}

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

  // The taps of a strided ConvTranspose go to different pixels, so neither aid applies to it.
  if (node.is("ConvTranspose")) return result;
  const int64_t taps = node.is("Conv") ? dense_strides(weights.shape())[1] : 1;
  if (job.balance_taps && taps > 1) {
    for_each_run(weights, 0, [&](int64_t channel, int64_t first, int64_t count) {
      for (int64_t i = first; i < first + count; i += taps)
        balance_window(values.subspan(i, taps), result.scales[channel], codes.subspan(i, taps));
    });
  }
  if (!job.input_means.empty()) result.mean_errors = mean_errors(node, weights, result, job.input_means);
  return result;
}

// Empty unless `bias` is a vector over the channels, or absent.
Tensor corrected_bias(const Graph& graph, ValueId bias, const std::vector<double>& errors) {
  const auto channels = static_cast<int64_t>(errors.size());
  const Tensor old = bias == kNone ? Tensor(DType::kFloat32, {channels}) : graph.constant(bias);
  if (errors.empty() || !old || old.size() != channels || old.rank() == 0 || old.shape().back() != channels)
    return {};
  Tensor result = old.clone();
  for (int64_t k = 0; k < channels; ++k) result.values<float>()[k] -= static_cast<float>(errors[k]);
  return result;
}

void correct_bias(Graph& graph, NodeId id, const std::vector<double>& errors) {
  const Node& node = graph.node(id);
  Patch patch(graph);
  if (node.is("MatMul")) {
    const Node* add = graph.only_reader(node.output());
    if (add == nullptr || !add->is("Add")) return;
    const size_t index = add->input(0) == node.output() ? 1 : 0;
    const Tensor bias = corrected_bias(graph, add->input(index), errors);
    if (!bias) return;
    const NodeId add_id = graph.value(add->output()).producer;
    patch.rewire(add_id, index, patch.add_constant(add->name + "_bias", bias));
  } else {
    const Tensor bias = corrected_bias(graph, node.input(2), errors);
    if (!bias) return;
    Node biased = node;
    biased.inputs = {node.input(0), node.input(1), patch.add_constant(node.name + "_bias", bias)};
    patch.replace(node.output(), patch.add_node(std::move(biased)));
  }
  patch.apply(graph);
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

int output_channel_axis(const Node& product, int weight_rank) {
  if (product.is("ConvTranspose")) return 1;
  if (product.is("Gemm")) return product.attributes.integer("transB", 0) != 0 ? 0 : 1;
  return product.is("MatMul") ? weight_rank - 1 : 0;
}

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
  parallel_for(jobs.size(), threads, [&](size_t i) { rounded[i] = round_weights(graph, jobs[i]); });
  for (size_t i = 0; i < jobs.size(); ++i) {
    replace_weights(graph, jobs[i].product, rounded[i]);
    correct_bias(graph, jobs[i].product, rounded[i].mean_errors);
  }
}

}  // namespace octavo
