#include "quantize/unrounder.h"

#include <algorithm>
#include <cmath>

#include "base/arrays.h"
#include "base/numerics.h"
#include "base/text.h"
#include "ops/registry.h"
#include "quantize/bounds.h"

namespace octavo {

Unrounder::Unrounder(const Graph& graph, const Restoring& restoring)
    : patch(graph), graph_(graph), restoring_(restoring) {}

ValueId Unrounder::unrounded(ValueId id) {
  if (id == kNone || graph_.value(id).producer == kNone || !is_float(graph_.value(id).dtype)) return id;
  if (const auto known = made_.find(id); known != made_.end()) return known->second;
  const Node& node = graph_.node(graph_.value(id).producer);
  ValueId result = kNone;
  if (is_weight(graph_, id)) {
    result = patch.add_constant(graph_.value(id).name, weight_values(graph_, id));
  } else if (node.is("DequantizeLinear")) {
    result = before_codes(node.input(0), node);
  } else if (keeps_grid(graph_, node) && node.outputs.size() == 1) {
    Node copy = node;
    for (size_t i = 0; i < copied_inputs(node).size(); ++i) copy.inputs[i] = unrounded(node.inputs[i]);
    if (copy.inputs != node.inputs) result = patch.add_node(copy);
  }
  return made_[id] = result == kNone ? id : result;
}

ValueId Unrounder::before_codes(ValueId codes, const Node& dequantize) {
  if (graph_.value(codes).producer == kNone) return kNone;
  const Node& node = graph_.node(graph_.value(codes).producer);
  if (node.is("QuantizeLinear")) return before_quantize(node, graph_.value(dequantize.output()).dtype);
  const std::optional<Rounding> grid = rounding_of(graph_, &dequantize);
  if (!grid || !only_moves(graph_, node) || node.outputs.size() != 1) return kNone;
  Node copy = node;
  for (size_t i = 0; i < copied_inputs(node).size(); ++i) {
    copy.inputs[i] = before_codes(node.inputs[i], dequantize);
    if (copy.inputs[i] == kNone) return kNone;
  }
  if (node.is("Pad")) {
    if (node.input(2) != kNone && graph_.constant(node.input(2)).size() != 1) return kNone;
    const int code =
        node.input(2) == kNone ? 0 : static_cast<int>(to_integers(graph_.constant(node.input(2)))[0]);
    copy.inputs.resize(std::max<size_t>(copy.inputs.size(), 3), kNone);
    copy.inputs[2] = scalar(node.name + "_fill", octavo::dequantize(code, grid->scale, grid->zero_point),
                            graph_.value(dequantize.output()).dtype);
  }
  return patch.add_node(copy);
}

ValueId Unrounder::before_quantize(const Node& quantize, DType dtype) {
  if (graph_.value(quantize.input(0)).dtype != dtype) return kNone;
  if (const auto known = made_.find(quantize.output()); known != made_.end()) return known->second;
  const ValueId result = with_activation(quantize, unrounded(quantize.input(0)), dtype);
  return made_[quantize.output()] = result;
}

ValueId Unrounder::with_activation(const Node& quantize, ValueId source, DType dtype) {
  const std::optional<Rounding> grid = rounding_of(graph_, &quantize);
  if (!restoring_.wanted || !grid || graph_.is_input(quantize.input(0))) return source;
  if (quantize.notes.origins.empty()) return source;  // Calibration added it, and dropped nothing.
  const Range bounds = activation_bounds(*grid);
  if (std::isinf(bounds.low)) return source;
  const Range proved = proved_bounds(graph_, quantize.input(0));
  if (proved.low >= bounds.low && proved.high <= bounds.high) return source;
  const bool relu = std::isinf(bounds.high);
  Node clip = relu ? make_node("Relu", quantize.name + "_relu", {source})
                   : make_node("Clip", quantize.name + "_clip",
                               {source, scalar(quantize.name + "_low", static_cast<float>(bounds.low), dtype),
                                scalar(quantize.name + "_high", static_cast<float>(bounds.high), dtype)});
  clip.notes.origins = quantize.notes.origins;
  detail(restoring_.observer,
         fmt::format("{} is removed, and a {} does the work of its saturation", quantize.label(),
                     relu ? "Relu" : fmt::format("Clip to [{}, {}]", bounds.low, bounds.high)));
  return patch.add_node(clip);
}

ValueId Unrounder::scalar(const std::string& name, float value, DType dtype) {
  return patch.add_constant(name, cast(float_tensor({}, {value}), dtype));
}

}  // namespace octavo
