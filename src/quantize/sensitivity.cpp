#include "quantize/sensitivity.h"

#include <algorithm>

#include "base/arrays.h"
#include "ops/registry.h"
#include "plan/node_kinds.h"
#include "quantize/grid.h"
#include "quantize/placement.h"
#include "quantize/quantize.h"
#include "quantize/remove.h"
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
    if (weights || !ancestry.roundings.empty() || (dynamic && is_integer_product(node)) ||
        holds_quantized_nodes(node))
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

// Whether the node reads one of `inputs`, past whatever only rounds or moves it.
bool reads_any(const Graph& graph, const Node& node, const std::set<ValueId>& inputs) {
  Ancestry ancestry;
  for (const ValueId input : node.inputs) ancestry.follow(graph, input);
  return std::ranges::any_of(ancestry.visited, [&](ValueId id) {
    const Node& step = graph.node(graph.value(id).producer);
    return (is_quantizer(step) || keeps_grid(graph, step)) && graph.is_input(step.input(0)) &&
           inputs.contains(step.input(0));
  });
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

void Sensitivity::restore_constants(Graph& graph, const QuantizedLayer& layer) const {
  if (layer.product == kNone) return;
  Patch patch(graph);
  for (const auto& [node, input, values] : originals_.at(layer.product))
    patch.rewire(node, input, patch.add_constant(graph.node(node).name + "_original", values));
  patch.apply(graph);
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
    if (rounded[i] == LayerParts::kNothing || rounded[i] == LayerParts::kActivations)
      restore_constants(graph, layer);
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

Graph Sensitivity::alone(size_t layer) const {
  std::vector<LayerParts> all(layers_.size(), LayerParts::kNothing);
  all.at(layer) = LayerParts::kAll;
  return variant(all);
}

Graph Sensitivity::mixed(const std::map<size_t, std::string>& reasons, const std::set<ValueId>& coded) const {
  Graph graph = graph_;
  if (!reasons.empty()) {
    // The user's constraints have done their work, so they stand aside while ours take roundings out.
    for (const NodeId id : graph.order()) graph.notes(id) = {.origins = graph.node(id).notes.origins};
    std::map<NodeId, std::string> whys;
    for (const auto& [index, why] : reasons) {
      const QuantizedLayer& layer = layers_.at(index);
      restore_constants(graph, layer);
      for (const NodeId id : layer.readers) {
        graph.notes(id).why = whys[id] = why;
        if (!reads_any(graph_, graph_.node(id), coded)) graph.notes(id).precision = Precision::kFp32;
      }
      for (const size_t output : layer.outputs)
        if (!coded.contains(graph_.outputs()[output])) unround_output(graph, output);
    }
    remove_quantization(graph, /*everything=*/false);
    for (const NodeId id : graph.order()) {
      graph.notes(id).precision.reset();
      if (id >= graph_.node_count()) continue;
      graph.notes(id) = graph_.node(id).notes;
      if (whys.contains(id)) graph.notes(id).why = whys[id];
    }
  }
  simplify(graph);
  return graph;
}

}  // namespace octavo
