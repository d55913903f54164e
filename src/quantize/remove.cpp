// Takes roundings out of a Q/DQ graph, for float constraints and float builds.
#include <algorithm>
#include <cmath>

#include "base/arrays.h"
#include "base/text.h"
#include "ops/registry.h"
#include "quantize/grid.h"
#include "quantize/placement.h"
#include "quantize/quantize.h"

namespace octavo {
namespace {

// Builds, in one patch, what tensors would be had they not been rounded. The rounded ones stay for the
// readers that still want them.
class Unrounder {
 public:
  explicit Unrounder(const Graph& graph) : patch(graph), graph_(graph) {}

  // `id` itself if it is not rounded, or if its codes come from the caller or from integer arithmetic.
  ValueId unrounded(ValueId id) {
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

  Patch patch;

 private:
  // The real values that `codes` were made from, or kNone.
  ValueId before_codes(ValueId codes, const Node& dequantize) {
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

  // Quantizers drop a Relu or Relu6 whose work the saturation of an unsigned Q does, so it must come back.
  ValueId before_quantize(const Node& quantize, DType dtype) {
    const Value& source = graph_.value(quantize.input(0));
    if (source.dtype != dtype) return kNone;
    if (const auto known = made_.find(quantize.output()); known != made_.end()) return known->second;
    ValueId result = unrounded(quantize.input(0));
    const std::optional<Rounding> grid = rounding_of(graph_, &quantize);
    if (grid && grid->zero_point == grid->lowest() && source.producer != kNone && is_sum(source.producer)) {
      const bool to_six = std::abs(255 * grid->scale - 6) < grid->scale / 2;
      Node clip = to_six ? make_node("Clip", quantize.name + "_clip",
                                     {result, scalar(quantize.name + "_low", 0, dtype),
                                      scalar(quantize.name + "_high", 6, dtype)})
                         : make_node("Relu", quantize.name + "_relu", {result});
      clip.notes.origins = quantize.notes.origins;
      result = patch.add_node(clip);
    }
    return made_[quantize.output()] = result;
  }

  bool is_sum(NodeId id) const {
    return graph_.node(id).op->role == QuantRole::kProduct || graph_.node(id).is("Add");
  }

  ValueId scalar(const std::string& name, float value, DType dtype) {
    return patch.add_constant(name, cast(float_tensor({}, {value}), dtype));
  }

  const Graph& graph_;
  std::map<ValueId, ValueId> made_;
};

// An integer product of dynamically quantized codes is followed by a Cast and a Mul by their scale. The
// float product takes the Cast's place, and the scale must cancel.
void remove_dynamic(Graph& graph, NodeId id, bool everything) {
  const Node& dynamic = graph.node(id);
  const ValueId scale = dynamic.outputs[1];
  std::vector<std::pair<const Node*, const Node*>> products;
  for (const NodeId reader : graph.value(dynamic.output()).readers) {
    const Node& node = graph.node(reader);
    const Node* to_float = graph.only_reader(node.output());
    const bool plain = node.op->role == QuantRole::kProduct && node.input(2) == dynamic.outputs[2] &&
                       graph.constant(node.input(1)) &&
                       (node.input(3) == kNone || graph.constant(node.input(3))) && to_float != nullptr &&
                       graph.value(to_float->output()).dtype == DType::kFloat32;
    if (plain && (everything || constrained_to_float(node))) products.emplace_back(&node, to_float);
  }
  if (products.empty()) return;
  const bool all = products.size() == graph.value(dynamic.output()).readers.size() && !graph.is_output(scale);
  Patch patch(graph);
  for (const auto& [node, to_float] : products) {
    const bool matrix = node->is("MatMulInteger");
    const Tensor weights = cast(graph.constant(node->input(1)), DType::kFloat32);
    const std::vector<float> zeros =
        node->input(3) == kNone ? std::vector<float>{0} : to_floats(graph.constant(node->input(3)));
    const int64_t run = matrix ? 1 : dense_strides(weights.shape())[0];
    const std::span<float> values = weights.values<float>();
    for (size_t i = 0; i < values.size(); ++i) values[i] -= zeros[i / run % zeros.size()];
    Node product =
        make_node(matrix ? "MatMul" : "Conv", node->name,
                  {dynamic.input(0), patch.add_constant(node->name + "_weights", weights)}, node->attributes);
    product.notes = node->notes;
    merge_notes(product.notes, to_float->notes);
    ValueId result = patch.add_node(product);
    if (!all) result = patch.add_node(make_node("Div", node->name + "_unscale", {result, scale}));
    patch.replace(to_float->output(), result);
  }
  if (all) patch.replace(scale, patch.add_constant(dynamic.name + "_one", float_tensor({}, {1})));
  patch.apply(graph);
}

// Everything that reads a result of these DQ nodes, the caller too, gets it unrounded.
void drop_dequantizers(Graph& graph, const std::function<bool(const Node&)>& chosen) {
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    if (!node.is("DequantizeLinear") || !chosen(node)) continue;
    Unrounder unrounder(graph);
    ValueId with = unrounder.unrounded(node.output());
    if (with == node.output()) continue;
    if (graph.is_output(node.output()) && (graph.is_input(with) || graph.is_output(with)))
      with = unrounder.patch.add_node(make_node("Identity", node.name, {with}));
    unrounder.patch.replace(node.output(), with);
    unrounder.patch.apply(graph);
  }
}

void apply_output_constraints(Graph& graph) {
  const std::vector<NodeId> order = graph.order();
  if (std::ranges::none_of(order,
                           [&](NodeId id) { return graph.node(id).notes.output_precision.has_value(); }))
    return;
  std::map<ValueId, NodeId> kept = kept_unrounded(graph, rounding_groups(graph));
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    // A layer may round in the midst of its steps, so the node's own result counts beside its layer's.
    if (node.notes.output_precision) kept[node.output()] = id;
    const auto input = kept.find(node.input(0));
    if (input == kept.end()) continue;
    const Node& cause = graph.node(input->second);
    if (node.op->role == QuantRole::kQuantizer || keeps_grid(graph, node))
      kept[node.output()] = input->second;
    if (node.is("QuantizeLinear") && graph.is_output(node.output())) {
      refuse(fmt::format("{} must keep its result unrounded, but the model gives it out as 8-bit codes",
                         cause.label()),
             "drop that --output-precision");
    }
    if (node.op->role == QuantRole::kProduct) graph.notes(id).why = why_unrounded(cause);
  }
  drop_dequantizers(graph, [&](const Node& node) { return kept.contains(node.output()); });
}

void apply_float_constraints(Graph& graph) {
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    if (node.op == nullptr || !constrained_to_float(node) || node.op->role == QuantRole::kQuantizer) continue;
    Unrounder unrounder(graph);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId with = unrounder.unrounded(node.inputs[i]);
      if (with != node.inputs[i]) unrounder.patch.rewire(id, i, with);
    }
    unrounder.patch.apply(graph);
  }
}

}  // namespace

bool is_quantized(const Graph& graph) {
  return std::ranges::any_of(graph.order(), [&](NodeId id) {
    const Node& node = graph.node(id);
    return node.op->role == QuantRole::kQuantizer || node.is("ConvInteger") || node.is("MatMulInteger");
  });
}

void remove_quantization(Graph& graph, bool everything, const Observer& observer) {
  if (!is_quantized(graph)) return;
  for (const NodeId id : graph.order())
    if (graph.node(id).is("DynamicQuantizeLinear")) remove_dynamic(graph, id, everything);
  if (!everything) {
    apply_output_constraints(graph);
    apply_float_constraints(graph);
    return;
  }
  drop_dequantizers(graph, [](const Node&) { return true; });
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    if (node.is("ConvInteger") || node.is("MatMulInteger"))
      warn(observer,
           node.label() + " stays in INT8: the model multiplies integers there, and has no float form");
  }
}

}  // namespace octavo
