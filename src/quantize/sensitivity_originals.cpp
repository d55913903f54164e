#include "quantize/sensitivity_originals.h"

#include <algorithm>
#include <cmath>

#include "base/arrays.h"
#include "graph/operator.h"
#include "quantize/filters.h"
#include "rewrite/rounding.h"

namespace octavo {
namespace {

// One for each channel.
struct Factors {
  std::vector<float> factors, shifts;

  Factors(const Rescaling* rescaling, int64_t channels) {
    if (rescaling != nullptr) {
      factors = rescaling->factors;
      shifts = rescaling->shifts;
    }
    factors.resize(channels, 1);
    shifts.resize(channels, 0);
  }
};

class OriginalFinder {
 public:
  OriginalFinder(const Graph& quantized, const Graph& model, const Rescalings& rescalings)
      : quantized_(quantized), model_(model), rescalings_(rescalings) {
    for (const NodeId id : model.order())
      if (has_float_filters(model, model.node(id))) products_.push_back(id);
  }

  std::vector<OriginalConstant> find(NodeId id) const {
    const Node& node = quantized_.node(id);
    // A model that another tool has quantized may have other names than its float original.
    std::vector<NodeId> candidates = products_;
    std::ranges::stable_partition(candidates, [&](NodeId own) { return model_.node(own).name == node.name; });
    for (const NodeId candidate : candidates) {
      const Node& original = model_.node(candidate);
      if (original.op != node.op ||
          model_.value(original.input(1)).shape != quantized_.value(node.input(1)).shape)
        continue;
      const Tensor weights = rescaled_weights(node, original);
      if (!is_rounding_of(node, weights)) continue;
      std::vector<OriginalConstant> constants{{id, 1, weights}};
      if (const std::optional<Slot> slot = corrected_bias(id))
        constants.push_back({slot->node, slot->index, rescaled_bias(node, *slot, candidate)});
      return constants;
    }
    return {};
  }

 private:
  Factors factors_of(ValueId id, int64_t channels) const {
    return {find_rescaling(quantized_, id, rescalings_), channels};
  }

  Tensor rescaled_weights(const Node& node, const Node& original) const {
    const Filters filters = filters_of(model_, original);
    const Factors inputs = factors_of(node.input(0), filters.all_inputs()),
                  outputs = factors_of(node.output(), filters.all_outputs());
    Tensor tensor = model_.constant(original.input(1));
    const auto is_one = [](float factor) { return factor == 1; };
    if (std::ranges::all_of(inputs.factors, is_one) && std::ranges::all_of(outputs.factors, is_one))
      return tensor;
    tensor = tensor.clone();
    const std::span<float> weights = tensor.values<float>();
    filters.for_each_window([&](int64_t output, int64_t input, int64_t first) {
      for (float& weight : weights.subspan(first, filters.taps))
        weight *= outputs.factors[output] / inputs.factors[input];
    });
    return tensor;
  }

  // A model's own Q takes the nearest code. Compensated rounding strays further, and other weights by tens of
  // steps.
  bool is_rounding_of(const Node& node, const Tensor& weights) const {
    constexpr double kNearest = 0.51, kCompensated = 4;
    const WeightErrors errors = weight_errors(quantized_, node, weights);
    const bool own = !quantized_.producer(node.input(1), "DequantizeLinear")->notes.origins.empty();
    return own ? errors.most_steps <= kNearest : errors.steps <= kCompensated;
  }

  std::optional<Slot> corrected_bias(NodeId id) const {
    const std::optional<Slot> slot = bias_of(quantized_, id);
    if (!slot) return {};
    const std::string& name = quantized_.value(quantized_.node(slot->node).input(slot->index)).name;
    return name.find("_corrected") == std::string::npos ? std::nullopt : slot;
  }

  // The product no longer gets its input's shifts, so the bias has them.
  Tensor rescaled_bias(const Node& node, Slot slot, NodeId original) const {
    const Filters filters = filters_of(model_, model_.node(original));
    const Node& adder = quantized_.node(slot.node);
    const Factors inputs = factors_of(node.input(0), filters.all_inputs()),
                  outputs = factors_of(adder.output(), filters.all_outputs());
    std::vector<double> sums(filters.all_outputs());
    if (const std::optional<Slot> own = bias_of(model_, original))
      std::ranges::copy(to_floats(model_.constant(model_.node(own->node).input(own->index))), sums.begin());
    const std::span<const float> weights = model_.constant(model_.node(original).input(1)).values<float>();
    filters.for_each_window([&](int64_t output, int64_t input, int64_t first) {
      for (const double weight : weights.subspan(first, filters.taps))
        sums[output] += weight * inputs.shifts[input];
    });
    const Tensor bias = quantized_.constant(adder.input(slot.index)).clone();
    for (size_t k = 0; k < sums.size(); ++k)
      bias.values<float>()[k] = static_cast<float>((sums[k] - outputs.shifts[k]) * outputs.factors[k]);
    return bias;
  }

  const Graph &quantized_, &model_;
  const Rescalings& rescalings_;
  std::vector<NodeId> products_;
};

}  // namespace

ValueId before_rounding(const Graph& graph, ValueId id) {
  while (const Node* dequantize = graph.producer(id, "DequantizeLinear")) {
    const Node* quantize = graph.producer(dequantize->input(0), "QuantizeLinear");
    if (quantize == nullptr) break;
    id = quantize->input(0);
  }
  return id;
}

const Rescaling* find_rescaling(const Graph& graph, ValueId id, const Rescalings& rescalings) {
  const Value& value = graph.value(before_rounding(graph, id));
  auto found = rescalings.find(value.name);
  for (const std::string& alias : value.aliases)
    if (found == rescalings.end()) found = rescalings.find(alias);
  return found == rescalings.end() ? nullptr : &found->second;
}

WeightErrors weight_errors(const Graph& graph, const Node& product, const Tensor& original) {
  const Node& dequantize = *graph.producer(product.input(1), "DequantizeLinear");
  const Tensor stored = graph.constant(dequantize.input(0));
  const std::vector<float> codes = to_floats(stored),
                           rounded = to_floats(weight_values(graph, product.input(1))),
                           exact = to_floats(original),
                           scales = to_floats(graph.constant(dequantize.input(1)));
  const float middle = stored.dtype() == DType::kUInt8 ? 128 : 0;
  const int axis = output_channel_axis(product, original.rank());
  const int64_t channels = original.shape()[axis], run = dense_strides(original.shape())[axis];
  const float widest = std::abs(std::ranges::max(scales));
  const int64_t scale_axis = (dequantize.attributes.integer("axis", 1) + original.rank()) % original.rank();
  const bool by_channel = std::ssize(scales) == channels && scale_axis == axis;

  WeightErrors errors;
  std::vector<float> reach(channels);
  double squared_steps = 0;
  for (int64_t i = 0; i < original.size();) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const double step = by_channel ? scales[channel] : widest;
      for (const int64_t end = i + run; i < end; ++i) {
        const double error = exact[i] - rounded[i];
        const float size = std::abs(codes[i] - middle);
        const bool clipped = size >= 127 && error * rounded[i] > 0;
        (clipped ? errors.clipping : errors.rounding) += error * error;
        const double steps = clipped || step == 0 ? 0 : std::abs(error / step);
        squared_steps += steps * steps;
        errors.most_steps = std::max(errors.most_steps, steps);
        reach[channel] = std::max(reach[channel], size / 127);
      }
    }
  }
  for (const float share : reach) errors.range_used += share / static_cast<double>(channels);
  errors.steps = std::sqrt(squared_steps / static_cast<double>(original.size()));
  return errors;
}

bool has_rounded_weights(const Graph& graph, const Node& node) {
  return node.op->role == QuantRole::kProduct && !graph.constant(node.input(1)) &&
         is_weight(graph, node.input(1)) && graph.value(node.input(1)).dtype == DType::kFloat32;
}

Originals recover_originals(const Graph& quantized, const Graph& model, const Rescalings& rescalings) {
  const OriginalFinder finder(quantized, model, rescalings);
  Originals originals;
  for (const NodeId id : quantized.order()) {
    const Node& node = quantized.node(id);
    if (!has_rounded_weights(quantized, node)) continue;
    if (std::vector<OriginalConstant> found = finder.find(id); !found.empty())
      originals[id] = std::move(found);
  }
  return originals;
}

}  // namespace octavo
