#include "quantize/sensitivity.h"

#include <algorithm>

#include "base/arrays.h"
#include "ops/registry.h"
#include "plan/node_kinds.h"
#include "quantize/grid.h"
#include "quantize/placement.h"
#include "quantize/quantize.h"
#include "rewrite/rewrite.h"

namespace octavo {
namespace {

bool is_quantizer(const Node& node) { return node.op->role == QuantRole::kQuantizer; }

// Where a tensor comes from, past whatever only rounds or moves it.
struct Ancestry {
  std::set<ValueId> roundings, visited;
  NodeId writer = kNone;  // The first that was found.

  void follow(const Graph& graph, ValueId id) {
    if (id == kNone || graph.value(id).producer == kNone || is_weight(graph, id)) return;
    if (!visited.insert(id).second) return;
    const Node& node = graph.node(graph.value(id).producer);
    if (node.is("DequantizeLinear")) roundings.insert(id);
    if (is_quantizer(node) || keeps_grid(graph, node)) {
      for (const ValueId input : copied_inputs(node)) follow(graph, input);
    } else if (writer == kNone) {
      writer = graph.value(id).producer;
    }
  }
};

QuantizedLayer layer_of(const Graph& graph, const Group& group) {
  QuantizedLayer layer{group.nodes[0]};
  for (const NodeId id : group.nodes) {
    const Node& node = graph.node(id);
    if (keeps_grid(graph, node) || (is_quantizer(node) && !node.is("DynamicQuantizeLinear"))) continue;
    Ancestry ancestry;
    for (const ValueId input : node.inputs) ancestry.follow(graph, input);
    const bool weights = node.op->role == QuantRole::kProduct && is_weight(graph, node.input(1)) &&
                         !graph.constant(node.input(1));
    const bool dynamic = graph.producer(node.input(0), "DynamicQuantizeLinear") != nullptr;
    if (weights) layer.product = id;
    if (weights || !ancestry.roundings.empty() || (dynamic && is_integer_product(node)))
      layer.readers.push_back(id);
    layer.roundings.insert(layer.roundings.end(), ancestry.roundings.begin(), ancestry.roundings.end());
  }
  return layer;
}

std::vector<QuantizedLayer> find_layers(const Graph& graph) {
  std::vector<QuantizedLayer> layers;
  std::map<NodeId, size_t> layer_of_node;
  for (const Group& group : rounding_groups(graph)) {
    for (const NodeId id : group.nodes) layer_of_node[id] = layers.size();
    layers.push_back(layer_of(graph, group));
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    if (!is_float(graph.value(graph.outputs()[i]).dtype)) continue;
    Ancestry ancestry;
    ancestry.follow(graph, graph.outputs()[i]);
    if (ancestry.roundings.empty() || !layer_of_node.contains(ancestry.writer)) continue;
    QuantizedLayer& layer = layers[layer_of_node[ancestry.writer]];
    layer.outputs.push_back(i);
    layer.roundings.insert(layer.roundings.end(), ancestry.roundings.begin(), ancestry.roundings.end());
  }
  std::erase_if(layers,
                [](const QuantizedLayer& layer) { return layer.readers.empty() && layer.outputs.empty(); });
  return layers;
}

// Only a node can be constrained, so one stands in for the caller.
void unround_output(Graph& graph, size_t index) {
  const ValueId old = graph.outputs()[index];
  Node copy = make_node("Identity", "octavo:unrounded", {old});
  copy.notes.precision = Precision::kFp32;
  const ValueId with = graph.node(graph.add_node(std::move(copy), {"octavo:rounded"})).output();
  graph.set_output(index, with);
  graph.swap_names(old, with);
}

void forget_constraints(Graph& graph) {
  for (const NodeId id : graph.order()) graph.notes(id) = {.origins = graph.node(id).notes.origins};
}

}  // namespace

Sensitivity::Sensitivity(Graph quantized, Originals originals)
    : graph_(std::move(quantized)), originals_(std::move(originals)), layers_(find_layers(graph_)) {
  for (const QuantizedLayer& layer : layers_) {
    if (layer.product == kNone || originals_.contains(layer.product)) continue;
    originals_[layer.product] = {
        {layer.product, 1, weight_values(graph_, graph_.node(layer.product).input(1))}};
  }
}

Graph Sensitivity::variant(std::span<const LayerParts> rounded, std::span<const ValueId> probes) const {
  check(rounded.size() == layers_.size(), "a variant lacks a layer");
  Graph graph = graph_;
  forget_constraints(graph);
  const bool all_float = std::ranges::count(rounded, LayerParts::kNothing) == std::ssize(rounded);
  for (const ValueId id : probes) {
    if (graph.is_output(id)) continue;
    graph.add_output(id);
    if (all_float) unround_output(graph, graph.outputs().size() - 1);
  }
  for (size_t i = 0; i < layers_.size(); ++i) {
    const QuantizedLayer& layer = layers_[i];
    if (layer.product != kNone &&
        (rounded[i] == LayerParts::kNothing || rounded[i] == LayerParts::kActivations)) {
      Patch patch(graph);
      for (const auto& [node, input, values] : originals_.at(layer.product))
        patch.rewire(node, input, patch.add_constant("octavo:original", values));
      patch.apply(graph);
    }
    if (rounded[i] == LayerParts::kNothing || rounded[i] == LayerParts::kWeights) {
      for (const NodeId id : layer.readers) graph.notes(id).precision = Precision::kFp32;
      for (const size_t index : layer.outputs) unround_output(graph, index);
    }
  }
  remove_quantization(graph, /*everything=*/false);
  forget_constraints(graph);
  simplify(graph);
  return graph;
}

Graph Sensitivity::alone(size_t layer, LayerParts rounded) const {
  std::vector<LayerParts> all(layers_.size(), LayerParts::kNothing);
  all.at(layer) = rounded;
  return variant(all);
}

}  // namespace octavo
