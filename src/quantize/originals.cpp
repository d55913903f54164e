#include "quantize/originals.h"

#include <algorithm>

#include "base/arrays.h"
#include "graph/operator.h"
#include "quantize/channel_factors.h"
#include "quantize/model_units.h"
#include "quantize/sqnr.h"
#include "quantize/weight_errors.h"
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
