#include "engine/compare/layers.h"

#include <algorithm>

#include "base/arrays.h"
#include "base/text.h"
#include "graph/operator.h"
#include "plan/chain.h"

namespace octavo {
namespace {

bool does_work_of(const std::vector<std::string>& user_nodes, const Node& node) {
  return !node.notes.origins.empty() && std::ranges::count(user_nodes, node.notes.origins[0]) > 0;
}

// A pattern for just this name, which is safe to print.
std::string pattern_for(const std::string& name) {
  const bool plain = printable(name) == name;
  std::string pattern = name.starts_with('-') ? "\\" : "";
  for (const char c :
       std::string_view(name.c_str())) {  // NOLINT(*-redundant-string-cstr): as fnmatch ends it.
    if (!plain && (c < ' ' || c > '~')) {
      pattern += "[! -~]";
      continue;
    }
    if (std::string_view("*?[\\").find(c) != std::string_view::npos) pattern += '\\';
    pattern += c;
  }
  return pattern;
}

// One of the user's nodes may be spread over several layers, and then the INT8 one is meant.
ComparedLayer& owner_of(std::vector<ComparedLayer>& layers, const Node& main) {
  for (const bool any : {false, true})
    for (ComparedLayer& layer : layers)
      if ((any || layer.report.precision == Precision::kInt8) && does_work_of(layer.report.nodes, main))
        return layer;
  return layers.emplace_back(ComparedLayer{
      .report = {.name = main.name, .kind = "map", .nodes = main.notes.origins}, .results = {main.output()}});
}

}  // namespace

std::vector<NodeId> nodes_of(const Graph& graph, const Layer& layer) {
  std::vector<NodeId> nodes = graph.order();
  std::erase_if(nodes, [&](NodeId id) {
    return graph.node(id).op->role == QuantRole::kQuantizer || !does_work_of(layer.nodes, graph.node(id));
  });
  return nodes;
}

std::vector<ValueId> results_of(const Graph& graph, const Layer& layer) {
  const std::vector<NodeId> nodes = nodes_of(graph, layer);
  const auto is_outside = [&](NodeId reader) {
    return std::ranges::count(nodes, reader) == 0 && !graph.node(reader).is("Shape");
  };
  std::vector<ValueId> results;
  for (const NodeId node : nodes)
    for (const ValueId id : graph.node(node).outputs)
      if (is_float(graph.value(id).dtype) &&
          (graph.is_output(id) || std::ranges::any_of(graph.value(id).readers, is_outside)))
        results.push_back(id);
  return results;
}

std::vector<ComparedLayer> compared_layers(const Plan& plan, const Sensitivity& sensitivity) {
  const Graph& graph = sensitivity.graph();
  std::vector<ComparedLayer> layers;
  for (const Layer* layer : without_chains(plan.layers)) {
    const std::string kind = kind_of(*layer);
    if (kind == "view" || kind == "reformat") continue;
    layers.push_back({.report = {layer->name, kind, layer->nodes, layer->precision},
                      .results = results_of(graph, *layer),
                      .multiply_adds = multiply_adds(*layer, plan.typical)});
  }
  for (size_t i = 0; i < sensitivity.layers().size(); ++i)
    owner_of(layers, graph.node(sensitivity.layers()[i].main)).parts.push_back(i);
  std::erase_if(layers,
                [](const ComparedLayer& layer) { return layer.results.empty() && layer.parts.empty(); });
  return layers;
}

bool add_rule(std::vector<PrecisionRule>& rules, const Node& node, Precision precision) {
  if (node.notes.origins.empty()) return false;
  std::string pattern = pattern_for(node.notes.origins[0]);
  if (std::ranges::count(rules, pattern, &PrecisionRule::pattern) == 0)
    rules.push_back({std::move(pattern), precision});
  return true;
}

}  // namespace octavo
