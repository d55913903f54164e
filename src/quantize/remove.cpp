// Takes roundings out of a Q/DQ graph, for float constraints and float builds.
#include "quantize/remove.h"

#include <algorithm>

#include "base/arrays.h"
#include "base/text.h"
#include "ops/control_flow.h"
#include "ops/registry.h"
#include "plan/node_kinds.h"
#include "quantize/grid.h"
#include "quantize/placement.h"
#include "quantize/quantize.h"
#include "quantize/unrounder.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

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
    if (plain && (everything || is_pinned_to_float(node))) products.emplace_back(&node, to_float);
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

// Everything that reads the DQ's result, the caller too, gets it unrounded. Returns what they now read.
ValueId drop_dequantizer(Graph& graph, const Node& node, const Restoring& restoring) {
  Unrounder unrounder(graph, restoring);
  ValueId with = unrounder.unrounded(node.output());
  if (with == node.output()) return with;
  if (graph.is_output(node.output()) && (graph.is_input(with) || graph.is_output(with)))
    with = unrounder.patch.add_node(make_node("Identity", node.name, {with}));
  unrounder.patch.replace(node.output(), with);
  unrounder.patch.apply(graph);
  return with;
}

void drop_dequantizers(Graph& graph, const Restoring& restoring,
                       const std::function<bool(const Node&)>& chosen) {
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    if (node.is("DequantizeLinear") && chosen(node)) drop_dequantizer(graph, node, restoring);
  }
}

// The same for all but the readers that are constrained to int8: a pattern such as * takes in their pairs
// too.
ValueId drop_unless_needed(Graph& graph, const Node& node, const Restoring& restoring) {
  const auto needs = [&](NodeId id) { return graph.node(id).notes.precision == Precision::kInt8; };
  const std::vector<NodeId>& readers = graph.value(node.output()).readers;
  if (std::ranges::none_of(readers, needs)) return drop_dequantizer(graph, node, restoring);
  if (std::ranges::all_of(readers, needs)) return node.output();
  Unrounder unrounder(graph, restoring);
  const ValueId with = unrounder.unrounded(node.output());
  for (const NodeId reader : readers) {
    const std::vector<ValueId>& inputs = graph.node(reader).inputs;
    for (size_t i = 0; i < inputs.size(); ++i)
      if (inputs[i] == node.output() && !needs(reader)) unrounder.patch.rewire(reader, i, with);
  }
  unrounder.patch.apply(graph);
  return with;
}

// Gives the node's outputs the reason of an input that it copies, if one has any.
void pass_on(const Node& node, std::map<ValueId, std::string>& reasons) {
  for (const ValueId input : copied_inputs(node)) {
    if (!reasons.contains(input)) continue;
    for (const ValueId output : node.outputs) reasons.emplace(output, reasons.at(input));
  }
}

std::map<ValueId, std::string> apply_pair_constraints(Graph& graph, const Restoring& restoring) {
  std::map<ValueId, std::string> codes, unrounded;
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    if (node.op == nullptr) continue;
    const bool dequantizes = node.is("DequantizeLinear");
    if ((dequantizes || node.is("QuantizeLinear")) && is_pinned_to_float(node))
      codes[node.output()] = fmt::format("a constraint removes the rounding of {}", node.label());
    if (dequantizes || only_moves(graph, node)) pass_on(node, codes);
    if (!dequantizes || !codes.contains(node.output())) continue;
    const ValueId rounded = node.output();
    const std::string why = std::move(codes.extract(rounded).mapped());
    if (const ValueId with = drop_unless_needed(graph, node, restoring); with != rounded)
      unrounded[with] = why;
  }
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    if (keeps_grid(graph, node)) pass_on(node, unrounded);
    if (node.op->role != QuantRole::kProduct || is_pinned_to_float(node)) continue;
    for (const ValueId operand : {node.input(0), node.input(1)})
      if (unrounded.contains(operand)) graph.notes(id).why = unrounded[operand];
  }
  return unrounded;
}

void apply_output_constraints(Graph& graph, const Restoring& restoring) {
  const std::map<ValueId, NodeId> kept = constrained_results(graph);
  if (kept.empty()) return;
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    const auto input = kept.find(node.input(0));
    if (input == kept.end()) continue;
    const Node& cause = graph.node(input->second);
    if (node.is("QuantizeLinear") && graph.is_output(node.output())) {
      refuse(fmt::format("{} must keep its result unrounded, but the model gives it out as 8-bit codes",
                         cause.label()),
             "drop that --output-precision");
    }
    if (node.op->role == QuantRole::kProduct) graph.notes(id).why = why_unrounded(cause);
  }
  drop_dequantizers(graph, restoring, [&](const Node& node) { return kept.contains(node.output()); });
}

void apply_float_constraints(Graph& graph, const Restoring& restoring) {
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    if (node.op == nullptr || !is_pinned_to_float(node) || node.op->role == QuantRole::kQuantizer) continue;
    Unrounder unrounder(graph, restoring);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId with = unrounder.unrounded(node.inputs[i]);
      if (with != node.inputs[i]) unrounder.patch.rewire(id, i, with);
    }
    unrounder.patch.apply(graph);
  }
}

void remove_all_dynamic(Graph& graph, bool everything) {
  for (const NodeId id : graph.order())
    if (graph.node(id).is("DynamicQuantizeLinear")) remove_dynamic(graph, id, everything);
}

void remove_all(Graph& graph, const Restoring& restoring) {
  remove_all_dynamic(graph, true);
  drop_dequantizers(graph, restoring, [](const Node&) { return true; });
}

}  // namespace

std::map<ValueId, NodeId> constrained_results(const Graph& graph) {
  const std::vector<NodeId> order = graph.order();
  if (std::ranges::none_of(order,
                           [&](NodeId id) { return graph.node(id).notes.output_precision.has_value(); }))
    return {};
  std::map<ValueId, NodeId> kept = kept_unrounded(graph, rounding_groups(graph));
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    // A layer may round in the midst of its steps, so the node's own result counts beside its layer's.
    if (node.notes.output_precision) kept[node.output()] = id;
    const auto input = kept.find(node.input(0));
    if (input != kept.end() && (node.op->role == QuantRole::kQuantizer || keeps_grid(graph, node)))
      kept[node.output()] = input->second;
  }
  return kept;
}

std::map<ValueId, std::string> remove_constrained(Graph& graph, const Observer& observer) {
  if (!has_quantized_nodes(graph)) return {};
  const Restoring restoring{true, observer};
  remove_all_dynamic(graph, false);
  apply_output_constraints(graph, restoring);
  apply_float_constraints(graph, restoring);
  return apply_pair_constraints(graph, restoring);
}

void forget_constraints(Graph& graph) {
  edit_graphs(graph, [](Graph& part) {
    for (const NodeId id : part.order()) part.notes(id) = {.origins = part.node(id).notes.origins};
  });
}

void strip_pairs(Graph& graph) {
  edit_graphs(graph, [](Graph& part) { remove_all(part, {false, {}}); });
}

void remove_quantization(Graph& graph, bool everything, const Observer& observer) {
  edit_bodies(graph, [&](Graph& body, const Node& holder, size_t) {
    remove_quantization(body, everything || is_pinned_to_float(holder), observer);
  });
  if (!everything) {
    remove_constrained(graph, observer);
    return;
  }
  remove_all(graph, {true, observer});
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    if (is_integer_product(node))
      warn(observer,
           node.label() + " stays in INT8: the model multiplies integers there, and has no float form");
  }
}

}  // namespace octavo
