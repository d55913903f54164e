#include "plan/bound_tensors.h"

#include "base/arrays.h"
#include "ops/control_flow.h"
#include "ops/evaluate.h"
#include "ops/random.h"
#include "plan/node_kinds.h"
#include "rewrite/rounding.h"

namespace octavo {
namespace {

enum class State {
  kComputed,  // It depends on the inputs' elements.
  kSpread,    // It does not, but is much larger than what it is made from.
  kKnown,     // A constant, a size, or a view of something known or bound.
  kBound,
};

bool is_known(const Graph& graph, ValueId value) {
  return value == kNone || graph.value(value).symbolic || is_weight(graph, value);
}

bool spreads(const Graph& graph, const Node& node, Group::Kind kind) {
  const Shape& shape = graph.value(node.output()).shape;
  const auto free_axes = std::ranges::count_if(shape, [](const Dim& size) { return !size.is_constant(); });
  const auto as_large = [&](ValueId id) { return id != kNone && graph.value(id).shape == shape; };
  return node.is("Expand") ||
         (kind == Group::Kind::kMap && free_axes > 1 && std::ranges::none_of(node.inputs, as_large));
}

State state_of(const Graph& graph, const Node& node, const std::vector<State>& states) {
  if (node.op->role == QuantRole::kProduct || node.op->role == QuantRole::kQuantizer) return State::kComputed;
  if (node.late || !node.found.empty()) return State::kComputed;
  if (draws_numbers(node) || has_bodies(node)) return State::kComputed;
  State least = State::kKnown;
  for (const ValueId input : node.inputs) {
    const NodeId producer = is_known(graph, input) ? kNone : graph.value(input).producer;
    if (!is_known(graph, input))
      least = std::min(least, producer == kNone ? State::kComputed : states[producer]);
  }
  const std::optional<NodeKind> kind = least == State::kComputed ? std::nullopt : kind_of(graph, node);
  if (!kind) return least;
  if (kind->kind == Group::Kind::kHost) return State::kBound;
  if (least == State::kSpread || spreads(graph, node, kind->kind)) return State::kSpread;
  return kind->kind == Group::Kind::kView && !node.is("Concat") ? State::kKnown : State::kBound;
}

struct Computation {
  Tensor operator()(const Bindings& bindings) const {
    std::map<ValueId, Tensor> tensors{{kNone, {}}};
    for (const auto& [id, value] : values) {
      const Extents shape = evaluate(value.shape, bindings);
      tensors[id] = value.constant   ? value.constant
                    : value.symbolic ? integer_tensor(shape, evaluate(*value.symbolic, bindings), value.dtype)
                                     : Tensor(value.dtype, shape);
    }
    for (const Node& node : nodes) {
      std::vector<Tensor> inputs, outputs;
      for (const ValueId id : node.inputs) inputs.push_back(tensors[id]);
      for (const ValueId id : node.outputs) outputs.push_back(tensors[id]);
      evaluate_node(node, inputs, outputs);
    }
    return cast(tensors[result], dtype);
  }

  ValueId result;
  DType dtype;
  std::map<ValueId, Value> values;
  std::vector<Node> nodes;
};

}  // namespace

std::vector<bool> find_bound_nodes(const Graph& graph) {
  const std::vector<NodeId> order = graph.order();
  std::vector<State> states(graph.node_count());
  for (const NodeId id : order) states[id] = state_of(graph, graph.node(id), states);
  std::vector<bool> bound(graph.node_count());
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    if (states[*id] != State::kBound && !bound[*id]) continue;
    bound[*id] = true;
    for (const ValueId input : graph.node(*id).inputs)
      if (!is_known(graph, input)) bound[graph.value(input).producer] = true;
  }
  return bound;
}

std::function<Tensor(const Bindings&)> bound_computation(const Graph& graph, ValueId value, DType dtype) {
  Computation computation{value, dtype};
  // Depth first. A node is listed when its entry comes to the top again, after those of its inputs.
  std::set<NodeId> entered;
  for (std::vector<std::pair<ValueId, bool>> pending{{value, false}}; !pending.empty();) {
    const auto [id, inputs_done] = pending.back();
    pending.pop_back();
    if (id == kNone) continue;
    if (computation.values.emplace(id, graph.value(id)).second && is_weight(graph, id))
      computation.values[id].constant = weight_values(graph, id);
    if (is_known(graph, id)) continue;
    check(graph.value(id).producer != kNone, "a tensor is read before it is written");
    const Node& node = graph.node(graph.value(id).producer);
    if (inputs_done) computation.nodes.push_back(node);
    if (!entered.insert(graph.value(id).producer).second) continue;
    pending.emplace_back(id, true);
    for (const auto* values : {&node.outputs, &node.inputs})
      for (const ValueId other : *values) pending.emplace_back(other, false);
  }
  return computation;
}

Shape sizes_behind(const std::function<Tensor(const Bindings&)>& compute) {
  Shape sizes;
  const auto* computation = compute.target<Computation>();
  if (computation == nullptr) return sizes;
  for (const auto& [id, value] : computation->values) {
    sizes.insert(sizes.end(), value.shape.begin(), value.shape.end());
    if (value.symbolic) sizes.insert(sizes.end(), value.symbolic->begin(), value.symbolic->end());
  }
  return sizes;
}

}  // namespace octavo
