#include "quantize/equalize.h"

#include <cmath>

#include "graph/operator.h"
#include "quantize/disjoint_sets.h"
#include "quantize/placement.h"

namespace octavo {
namespace {

bool has_channels_of(const Graph& graph, ValueId a, ValueId b) {
  const Value &x = graph.value(a), &y = graph.value(b);
  return !x.constant && x.rank() == 4 && y.rank() == 4 && x.shape[1] == y.shape[1];
}

bool is_relu(const Graph& graph, const Node& node) {
  const auto function = node.op->elementwise ? node.op->elementwise(graph, node) : std::nullopt;
  return function && function->fn == Fn::kClip && function->alpha == 0 && std::isinf(function->beta);
}

// The inputs that, multiplied by a positive factor for each channel, multiply the result by the same.
std::vector<ValueId> homogeneous_inputs(const Graph& graph, const Node& node) {
  const auto fits = [&](size_t i) { return has_channels_of(graph, node.input(i), node.output()); };
  if (node.is("Add") || node.is("Sub")) return fits(0) && fits(1) ? node.inputs : std::vector<ValueId>{};
  if (node.is("Mul") && node.input(0) != node.input(1)) {
    // Of squeeze-and-excitation, the image and not the gate.
    const auto whole = [&](size_t i) {
      return fits(i) && graph.value(node.input(i)).shape == graph.value(node.output()).shape;
    };
    if (whole(0) != whole(1)) return {node.input(whole(0) ? 0 : 1)};
  }
  static const std::set<std::string_view> kUnary{
      "LeakyRelu", "PRelu", "MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool"};
  const bool resizes = node.is("Resize") && node.attributes.real("extrapolation_value", 0) == 0;
  if ((kUnary.contains(node.op->name) || resizes || is_relu(graph, node)) && fits(0)) return {node.input(0)};
  return {};
}

bool has_plain_weights(const Graph& graph, const Node& node, const std::set<ValueId>& fixed) {
  const Tensor weights = is_convolution(node) ? graph.constant(node.input(1)) : Tensor{};
  return weights && weights.dtype() == DType::kFloat32 && weights.rank() == 4 && weights.size() > 0 &&
         !fixed.contains(node.input(1)) && (node.input(2) == kNone || graph.constant(node.input(2)));
}

// Tensors that must all take the same factors.
struct Family {
  std::vector<ValueId> members;
  bool blocked = false;
  bool dense_reader = false;
};

std::map<int, Family> find_families(const Graph& graph, const std::set<ValueId>& fixed) {
  DisjointSets sets(graph.value_count());
  std::set<ValueId> blocked = fixed, read_densely;
  blocked.insert(graph.inputs().begin(), graph.inputs().end());
  blocked.insert(graph.outputs().begin(), graph.outputs().end());
  const std::vector<NodeId> order = graph.order();
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    if (node.is("Shape") || node.is("Size")) continue;
    if (has_plain_weights(graph, node, fixed)) {
      if (node.is("ConvTranspose") || graph.constant(node.input(1)).shape()[1] > 1)
        read_densely.insert(node.input(0));
      continue;
    }
    const std::vector<ValueId> passed = homogeneous_inputs(graph, node);
    for (const ValueId input : passed) sets.join(input, node.output());
    for (const ValueId input : node.inputs)
      if (input != kNone && std::ranges::count(passed, input) == 0) blocked.insert(input);
    if (passed.empty()) blocked.insert(node.outputs.begin(), node.outputs.end());
  }
  std::map<int, Family> families;
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    Family& family = families[sets.find(id)];
    family.members.push_back(id);
    family.blocked = family.blocked || blocked.contains(id) || graph.value(id).producer == kNone;
    family.dense_reader = family.dense_reader || read_densely.contains(id);
  }
  return families;
}

// A channel's peak in calibration understates its peak in use, and the more so the fewer values it had. So a
// channel is raised only part of the way, by a share that grows with the evidence. A dense reader pays for a
// factor with coarser weights, and a depthwise one does not.
std::vector<float> choose_factors(const Family& family, const Observations& observations) {
  constexpr double kHeadroom = 1.25, kMostFactor = 16;
  constexpr double kFewValues = 1 << 12, kOctavesToTrust = 8;
  std::vector<double> room, evidence;
  for (const ValueId member : family.members) {
    const auto observed = observations.find(member);
    if (observed == observations.end()) continue;
    const Histogram& histogram = observed->second.histogram;
    if (observed->second.channel_axis != 1 || !range_fault(histogram.range()).empty()) return {};
    const std::vector<ChannelSummary> channels = histogram.summaries();
    room.resize(channels.size(), kMostFactor);
    evidence.resize(channels.size(), 1);
    for (size_t c = 0; c < channels.size(); ++c) {
      if (channels[c].peak == 0) continue;
      room[c] = std::min(room[c], histogram.range().amax() / (kHeadroom * channels[c].peak));
      evidence[c] = std::max(evidence[c], channels[c].nonzeros);
    }
  }
  std::vector<float> factors;
  for (size_t c = 0; c < room.size(); ++c) {
    const double trust = std::log2(evidence[c] / kFewValues) / kOctavesToTrust;
    factors.push_back(
        std::pow(std::max(room[c], 1.0), std::clamp(trust, 0.0, family.dense_reader ? 0.8 : 1.0)));
  }
  if (std::ranges::all_of(factors, [](float factor) { return factor == 1; })) return {};
  return factors;
}

// Either list of factors may be empty.
void rescale_convolution(Patch& patch, const Graph& graph, NodeId id, std::span<const float> in,
                         std::span<const float> out) {
  const Node& node = graph.node(id);
  const Tensor weights = graph.constant(node.input(1)).clone();
  const Extents& shape = weights.shape();
  const int64_t per_group = shape[0] / node.attributes.integer("group", 1), taps = shape[2] * shape[3];
  const bool transposed = node.is("ConvTranspose");
  float* weight = weights.values<float>().data();
  for (int64_t i = 0; i < shape[0]; ++i) {
    for (int64_t j = 0; j < shape[1]; ++j) {
      const int64_t across = i / per_group * shape[1] + j;
      const float factor =
          (out.empty() ? 1 : out[transposed ? across : i]) / (in.empty() ? 1 : in[transposed ? i : across]);
      for (int64_t tap = 0; tap < taps; ++tap) *weight++ *= factor;
    }
  }
  const auto rewire = [&](size_t index, const Tensor& tensor) {
    const std::string name = graph.value(node.input(index)).name + std::string(kEqualizedMark);
    patch.rewire(id, index, patch.add_constant(name, tensor));
  };
  rewire(1, weights);
  if (out.empty() || node.input(2) == kNone) return;
  const Tensor bias = graph.constant(node.input(2)).clone();
  for (size_t k = 0; k < out.size(); ++k) bias.values<float>()[k] *= out[k];
  rewire(2, bias);
}

}  // namespace

ChannelFactors equalize_channels(Graph& graph, const Observations& observations,
                                 const std::set<ValueId>& fixed) {
  ChannelFactors factors;
  for (const auto& [set, family] : find_families(graph, fixed)) {
    const std::vector<float> chosen =
        family.blocked ? std::vector<float>{} : choose_factors(family, observations);
    if (chosen.empty()) continue;
    for (const ValueId member : family.members) factors[member] = chosen;
  }
  const auto factors_of = [&](ValueId id) {
    return factors.contains(id) ? std::span<const float>(factors[id]) : std::span<const float>{};
  };
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    if (!is_convolution(node) || !(factors.contains(node.input(0)) || factors.contains(node.output())))
      continue;
    Patch patch(graph);
    rescale_convolution(patch, graph, id, factors_of(node.input(0)), factors_of(node.output()));
    patch.apply(graph);
  }
  return factors;
}

}  // namespace octavo
