#include "quantize/sensitivity_originals.h"

#include <algorithm>
#include <cmath>

#include "base/arrays.h"
#include "graph/operator.h"
#include "quantize/channel_factors.h"
#include "quantize/sqnr.h"
#include "quantize/weights.h"
#include "rewrite/rounding.h"

namespace octavo {
namespace {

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
  ChannelFactors factors_of(ValueId id, int64_t channels) const {
    const Rescaling* rescaling = find_rescaling(quantized_, id, rescalings_);
    return rescaling == nullptr ? ChannelFactors(channels)
                                : ChannelFactors(channels, rescaling->factors, rescaling->shifts);
  }

  Tensor rescaled_weights(const Node& node, const Node& original) const {
    const Filters filters = filters_of(model_, original);
    const ChannelFactors inputs = factors_of(node.input(0), filters.all_inputs()),
                         outputs = factors_of(node.output(), filters.all_outputs());
    Tensor tensor = model_.constant(original.input(1));
    const auto is_one = [](float factor) { return factor == 1; };
    if (std::ranges::all_of(inputs.factors, is_one) && std::ranges::all_of(outputs.factors, is_one))
      return tensor;
    return rescaled_filters(filters, tensor, inputs, outputs);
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
    return name.find(kCorrectedMark) == std::string::npos ? std::nullopt : slot;
  }

  // The product no longer gets its input's shifts, so the bias has them.
  Tensor rescaled_bias(const Node& node, Slot slot, NodeId original) const {
    const Filters filters = filters_of(model_, model_.node(original));
    const Node& adder = quantized_.node(slot.node);
    const ChannelFactors inputs = factors_of(node.input(0), filters.all_inputs()),
                         outputs = factors_of(adder.output(), filters.all_outputs());
    std::vector<double> sums(filters.all_outputs());
    if (const std::optional<Slot> own = bias_of(model_, original))
      std::ranges::copy(to_floats(model_.constant(model_.node(own->node).input(own->index))), sums.begin());
    add_shifted_sums(filters, model_.constant(model_.node(original).input(1)), inputs.shifts, sums);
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

Tensor in_model_units(const Graph& graph, ValueId id, const Rescalings& rescalings, const Tensor& values) {
  const Rescaling* rescaling = find_rescaling(graph, id, rescalings);
  return rescaling == nullptr ? values : undo_rescaling(cast(values, DType::kFloat32), *rescaling);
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

Originals find_originals(const Graph& unrounded, const Graph& quantized) {
  Originals originals;
  for (const NodeId product : unrounded.order()) {
    const Node& node = unrounded.node(product);
    if (node.op->role != QuantRole::kProduct) continue;
    std::vector<NodeId> holders{product};
    if (const Node* add = unrounded.only_reader(node.output()); add != nullptr && add->is("Add"))
      holders.push_back(unrounded.value(add->output()).producer);
    for (const NodeId id : holders) {
      const std::vector<ValueId>& inputs = unrounded.node(id).inputs;
      for (size_t i = 0; i < inputs.size(); ++i)
        if (const Tensor values = unrounded.constant(inputs[i]);
            values && quantized.node(id).input(i) != inputs[i])
          originals[product].push_back({id, i, values});
    }
  }
  return originals;
}

Originals find_trained_weights(const Graph& float_model, const Graph& quantized) {
  std::multimap<std::vector<std::string>, Tensor> by_origins;
  for (const NodeId id : float_model.order())
    if (const Node& node = float_model.node(id); node.op->role == QuantRole::kProduct)
      by_origins.emplace(node.notes.origins, float_model.constant(node.input(1)));
  Originals originals;
  for (const NodeId id : quantized.order()) {
    const Node& node = quantized.node(id);
    if (node.op->role != QuantRole::kProduct || by_origins.count(node.notes.origins) != 1 ||
        quantized.constant(node.input(1)) || !is_weight(quantized, node.input(1)))
      continue;
    const Tensor trained = by_origins.find(node.notes.origins)->second,
                 rounded = weight_values(quantized, node.input(1));
    if (!trained || trained.shape() != rounded.shape() || trained.dtype() != rounded.dtype()) continue;
    // Rounding leaves far more than this. Weights that one of the two has transposed do not.
    constexpr double kAlikeDb = 10;
    Sqnr likeness;
    likeness.add(trained, rounded);
    if (likeness.db() > kAlikeDb) originals[id] = {{id, 1, trained}};
  }
  return originals;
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
