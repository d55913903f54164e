#include "onnx/captures.h"

#include <algorithm>

#include "base/check.h"
#include "ops/control_flow.h"
#include "ops/random.h"

namespace octavo {
namespace {

// Weights are a few nodes away from their constants: a Transpose, a Cast, a Concat of gates.
constexpr int kMostWeightNodes = 64;

bool follows_from_constants(const Graph& graph, ValueId id, int& visits) {
  if (id == kNone || graph.constant(id)) return true;
  if (graph.value(id).producer == kNone || ++visits > kMostWeightNodes) return false;
  const Node& node = graph.node(graph.value(id).producer);
  return !has_bodies(node) && node.found.empty() && !draws_numbers(node) &&
         std::ranges::all_of(node.inputs,
                             [&](ValueId input) { return follows_from_constants(graph, input, visits); });
}

}  // namespace

std::pair<ValueId, int> find_dimension(const Graph& graph, const std::string& name) {
  std::vector<ValueId> sources = graph.inputs();
  for (NodeId id = 0; id < graph.node_count(); ++id)
    if (const Node& node = graph.node(id); std::ranges::count(node.found, name) > 0) sources = node.outputs;
  for (const ValueId id : sources) {
    const Shape& shape = graph.value(id).shape;
    if (const auto axis = std::ranges::find(shape, Dim::symbol(name)); axis != shape.end())
      return {id, static_cast<int>(axis - shape.begin())};
  }
  return {kNone, 0};
}

ValueId Captures::bring(ValueId wanted) {
  for (std::vector<ValueId> pending{wanted}; !pending.empty();) {
    const ValueId id = pending.back();
    const Value& value = outer_.value(id);
    if (inside_.contains(id)) {
      pending.pop_back();
    } else if (value.constant) {
      inside_[id] = inner_.add_constant(value.name, value.constant);
    } else if (!is_made_again(id)) {
      pass(id);
      define_dimensions();
    } else {
      const Node& node = outer_.node(value.producer);
      const size_t waiting = pending.size();
      for (const ValueId input : node.inputs)
        if (input != kNone && !inside_.contains(input)) pending.push_back(input);
      if (pending.size() == waiting) make_again(node);
    }
  }
  return inside_.at(wanted);
}

void Captures::define_dimensions() {
  while (inputs_seen_ < inner_.inputs().size()) {
    std::set<std::string> used;
    for (; inputs_seen_ < inner_.inputs().size(); ++inputs_seen_) {
      for (const Dim& size : inner_.value(inner_.inputs()[inputs_seen_]).shape) {
        size.collect_symbols(used);
        if (const auto name = size.symbol_name()) defined_.insert(*name);
      }
    }
    for (const std::string& name : used) {
      if (defined_.contains(name)) continue;
      const ValueId source = find_dimension(outer_, name).first;
      check(source != kNone, "no tensor gives a free dimension");
      if (!inside_.contains(source)) pass(source);
    }
  }
}

bool Captures::is_made_again(ValueId id) const {
  const Value& value = outer_.value(id);
  if (value.producer == kNone || !outer_.node(value.producer).found.empty()) return false;
  if (value.symbolic) return true;
  int visits = 0;
  return !canonical_ && (outer_.producer(id, "DequantizeLinear") || outer_.producer(id, "QuantizeLinear") ||
                         follows_from_constants(outer_, id, visits));
}

void Captures::make_again(const Node& node) {
  Node copy = node;
  for (ValueId& input : copy.inputs)
    if (input != kNone) input = inside_.at(input);
  std::vector<std::string> names;
  names.reserve(node.outputs.size());
  for (const ValueId output : node.outputs) names.push_back(outer_.value(output).name);
  const Node& added = inner_.node(inner_.add_node(std::move(copy), names));
  for (size_t i = 0; i < names.size(); ++i) inside_.emplace(node.outputs[i], added.outputs[i]);
}

void Captures::pass(ValueId id) {
  const Value& value = outer_.value(id);
  inside_[id] = inner_.add_input(value.name, value.dtype, value.shape);
  passed_.push_back(id);
}

}  // namespace octavo
