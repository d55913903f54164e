#include "quantize/selection.h"

#include <algorithm>

#include "base/text.h"
#include "ops/control_flow.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

// Exporters put NonMaxSuppression behind an If that asks whether there are any boxes.
bool is_selector(const Node& node) {
  if (node.op->name == "TopK" || node.op->name == "NonMaxSuppression" || node.op->name == "NonZero")
    return true;
  return std::ranges::any_of(bodies_of(node), [](const HeldGraph& held) {
    const Subgraph& body = held.graph;
    return std::ranges::any_of(body->order(), [&](NodeId id) { return is_selector(body->node(id)); });
  });
}

bool is_any_marked(const std::vector<bool>& marks, const std::vector<ValueId>& values) {
  return std::ranges::any_of(values, [&](ValueId id) { return id != kNone && marks[id]; });
}

void mark_values(std::vector<bool>& marks, const std::vector<ValueId>& values) {
  for (const ValueId id : values)
    if (id != kNone) marks[id] = true;
}

}  // namespace

std::set<std::string> expose_before_selection(Graph& graph) {
  const std::vector<NodeId> order = graph.order();
  std::vector<bool> before_product(graph.value_count()), after_product(before_product),
      selected(before_product);
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    const Node& node = graph.node(*id);
    if (node.op->role == QuantRole::kProduct || is_any_marked(before_product, node.outputs))
      mark_values(before_product, node.inputs);
  }
  bool selects = false;
  std::map<std::string, ValueId> exposed;
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    if (node.op->role != QuantRole::kProduct && !is_any_marked(after_product, node.inputs)) continue;
    if (node.is("Shape") && graph.value(node.output()).symbolic) continue;
    mark_values(after_product, node.outputs);
    if (is_any_marked(before_product, node.outputs)) continue;
    // A choice of class alone leaves the rows in their places, but beside a selection it is part of that.
    if (!is_selector(node) && !node.is("ArgMax") && !is_any_marked(selected, node.inputs)) continue;
    selects = selects || is_selector(node);
    mark_values(selected, node.outputs);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      ValueId input = node.inputs[i];
      if (input == kNone || selected[input] || !after_product[input]) continue;
      // NonZero reads what a comparison has made of the scores.
      const Value& value = graph.value(input);
      if (value.dtype == DType::kBool) input = graph.node(value.producer).input(0);
      if (is_float(graph.value(input).dtype)) exposed[fmt::format("input {} of {}", i, node.name)] = input;
    }
  }
  std::set<std::string> outputs;
  if (!selects || exposed.empty()) return outputs;
  for (const ValueId id : graph.outputs())
    if (selected[id]) outputs.insert(graph.value(id).name);
  for (const auto& [name, id] : exposed)
    graph.add_output(graph.node(graph.add_node(make_node("Identity", name, {id}), {name})).output());
  return outputs;
}

}  // namespace octavo
