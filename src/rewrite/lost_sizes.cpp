#include "rewrite/lost_sizes.h"

#include <algorithm>

#include "graph/found.h"

namespace octavo {
namespace {

bool mentions_any(const Graph& graph, const Node& node, const std::set<std::string>& names) {
  std::set<std::string> mentioned;
  for (const ValueId id : node.outputs) {
    const Value& output = graph.value(id);
    collect_found_names(output.shape, mentioned);
    collect_found_names(output.symbolic.value_or(Shape{}), mentioned);
  }
  for (const Assumption& assumption : node.assumptions) collect_found_names({assumption.size}, mentioned);
  return std::ranges::any_of(mentioned, [&](const std::string& name) { return names.contains(name); });
}

}  // namespace

void redirect_readers(Graph& graph, ValueId from, ValueId to) {
  for (const NodeId reader : std::vector(graph.value(from).readers)) {
    const std::vector<ValueId>& inputs = graph.node(reader).inputs;
    graph.set_input(reader, std::ranges::find(inputs, from) - inputs.begin(), to);
  }
  for (size_t port = 0; port < graph.outputs().size(); ++port)
    if (graph.outputs()[port] == from) graph.set_output(port, to);
}

NodeId infer_again(Graph& graph, NodeId id) {
  const Node node = graph.node(id);
  const NodeId copy = graph.add_node(node, std::vector<std::string>(node.outputs.size()));
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    redirect_readers(graph, node.outputs[i], graph.node(copy).outputs[i]);
    graph.swap_names(node.outputs[i], graph.node(copy).outputs[i]);
  }
  graph.prune(node.output());
  graph.rename_node(copy, node.name);
  return copy;
}

std::set<std::string> names_found_in(const Graph& graph) {
  std::set<std::string> names;
  for (NodeId id = 0; id < graph.node_count(); ++id)
    names.insert(graph.node(id).found.begin(), graph.node(id).found.end());
  return names;
}

bool replace_lost_sizes(Graph& graph, std::set<std::string> earlier) {
  for (const std::string& name : names_found_in(graph)) earlier.erase(name);
  if (earlier.empty()) return false;
  const NodeId first_new = graph.node_count();
  std::set<ValueId> changed;
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    if (!mentions_any(graph, node, earlier) &&
        std::ranges::none_of(node.inputs, [&](ValueId input) { return changed.contains(input); }))
      continue;
    const std::vector<ValueId> old = node.outputs, fresh = graph.node(infer_again(graph, id)).outputs;
    for (size_t i = 0; i < old.size(); ++i) {
      const Value &before = graph.value(old[i]), &after = graph.value(fresh[i]);
      if (before.shape != after.shape || before.symbolic != after.symbolic) changed.insert(fresh[i]);
    }
  }
  return graph.node_count() > first_new;
}

}  // namespace octavo
