#include "graph/patch.h"

#include <algorithm>

#include "base/check.h"

namespace octavo {

ValueId Patch::add_constant(std::string name, Tensor tensor) {
  additions_.push_back({std::move(name), std::move(tensor), {}});
  return first_value_ + static_cast<int>(additions_.size()) - 1;
}

ValueId Patch::add_node(Node node, std::string output_name) {
  additions_.push_back({std::move(output_name), {}, std::move(node)});
  return first_value_ + static_cast<int>(additions_.size()) - 1;
}

void Patch::replace(ValueId old, ValueId with) { replacements_.emplace_back(old, with); }

void Patch::rewire(NodeId node, size_t index, ValueId with) { rewirings_.push_back({node, index, with}); }

void Patch::alias(ValueId value, std::string name) { aliases_.emplace_back(value, std::move(name)); }

void Patch::apply(Graph& graph) const {
  check(graph.value_count() == first_value_, "a patch was made for another state of the graph");
  const NodeId first_node = graph.node_count();
  for (const Addition& addition : additions_) {
    if (addition.constant) {
      graph.add_constant(addition.name, addition.constant);
    } else {
      graph.add_node(addition.node, {addition.name});
    }
  }

  std::vector<ValueId> maybe_dead;
  std::vector<std::pair<ValueId, std::string>> aliases = aliases_;
  for (const Rewiring& rewiring : rewirings_) {
    maybe_dead.push_back(graph.node(rewiring.node).inputs[rewiring.index]);
    graph.set_input(rewiring.node, rewiring.index, rewiring.with);
  }
  for (const auto& [old, with] : replacements_) {
    const Value before = graph.value(old);
    check(before.dtype == graph.value(with).dtype && before.rank() == graph.value(with).rank(),
          "a rewrite changed a tensor's type");
    // The caller knows inputs and outputs by name, so those names go where the caller's tensor does.
    const bool output = graph.is_output(old);
    check(!output || !(graph.is_input(with) || graph.is_output(with)), "a rewrite merged two ports");
    for (const NodeId reader : before.readers) {
      if (reader >= first_node) continue;
      const std::vector<ValueId>& inputs = graph.node(reader).inputs;
      const auto place = std::ranges::find(inputs, old);
      if (place != inputs.end()) graph.set_input(reader, place - inputs.begin(), with);
    }
    for (size_t i = 0; output && i < graph.outputs().size(); ++i)
      if (graph.outputs()[i] == old) graph.set_output(i, with);
    const bool still_read = !graph.value(old).readers.empty();
    if (output || (with >= first_value_ && !still_read && !graph.is_input(old))) graph.swap_names(old, with);
    if (with < first_value_) {
      aliases.emplace_back(with, graph.value(old).name);
      for (const std::string& alias : graph.value(old).aliases) aliases.emplace_back(with, alias);
    }
    maybe_dead.push_back(old);
  }
  for (ValueId id = first_value_; id < graph.value_count(); ++id) maybe_dead.push_back(id);
  for (const ValueId id : maybe_dead) graph.prune(id);

  // The names of what fell dead are free now.
  for (const auto& [id, name] : aliases) graph.add_alias(id, name);
  for (size_t i = 0; i < additions_.size(); ++i) {
    const NodeId node = graph.value(first_value_ + static_cast<int>(i)).producer;
    if (node != kNone && !additions_[i].node.name.empty()) graph.rename_node(node, additions_[i].node.name);
  }
}

void merge_notes(Notes& into, const Notes& from) {
  for (const std::string& origin : from.origins)
    if (std::ranges::find(into.origins, origin) == into.origins.end()) into.origins.push_back(origin);
  if (into.why.empty()) into.why = from.why;
  if (!into.precision) into.precision = from.precision;
  if (from.output_precision) into.output_precision = from.output_precision;
  into.no_fuse = into.no_fuse || from.no_fuse;
}

}  // namespace octavo
