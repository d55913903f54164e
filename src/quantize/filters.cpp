#include "quantize/filters.h"

#include <algorithm>

#include "graph/patch.h"
#include "ops/geometry.h"
#include "rewrite/rule.h"

namespace octavo {

bool is_convolution(const Node& node) { return node.is("Conv") || node.is("ConvTranspose"); }

bool pads(const Graph& graph, const Node& node) {
  if (!node.is("Conv")) return node.is("ConvTranspose");
  const std::optional<Window> window = window_of(graph, node);
  const auto any = [](const Extents& pads) { return std::ranges::count(pads, 0) < std::ssize(pads); };
  return !window || any(window->pad_before) || any(window->pad_after);
}

bool has_float_filters(const Graph& graph, const Node& node) {
  if (!is_convolution(node) && !node.is("Gemm") && !node.is("MatMul")) return false;
  const Tensor weights = graph.constant(node.input(1));
  return weights && weights.dtype() == DType::kFloat32 && weights.size() > 0 &&
         weights.rank() == (is_convolution(node) ? 4 : 2) && graph.value(node.input(0)).rank() >= 2 &&
         !graph.constant(node.input(0)) && (node.input(2) == kNone || graph.constant(node.input(2)));
}

Filters filters_of(const Graph& graph, const Node& product) {
  const Tensor weights = graph.constant(product.input(1));
  const int64_t groups = product.attributes.integer("group", 1);
  const int64_t first = weights.shape()[0], second = weights.shape()[1],
                taps = weights.size() / (first * second);
  if (output_channel_axis(product, weights.rank()) == 0) return {groups, first / groups, second, taps, true};
  return {groups, second, first / groups, taps, false};
}

int channel_axis_of(const Graph& graph, const Node& product) {
  return is_convolution(product) ? 1 : graph.value(product.input(0)).rank() - 1;
}

int output_channel_axis(const Node& product, int weight_rank) {
  if (product.is("ConvTranspose")) return 1;
  if (product.is("Gemm")) return product.attributes.integer("transB", 0) != 0 ? 0 : 1;
  return is_any(product, {"MatMul", "MatMulInteger"}) ? weight_rank - 1 : 0;
}

std::optional<Slot> bias_of(const Graph& graph, NodeId product) {
  const Node& node = graph.node(product);
  Slot slot{product, 2};
  if (node.is("MatMul")) {
    const Node* add = graph.only_reader(node.output());
    if (add == nullptr || !add->is("Add")) return {};
    slot = {graph.value(add->output()).producer, add->input(0) == node.output() ? 1U : 0U};
  }
  const Tensor bias = graph.constant(graph.node(slot.node).input(slot.index));
  const Dim& channels = graph.value(node.output()).shape[channel_axis_of(graph, node)];
  if (!bias || bias.rank() == 0 || channels != bias.size() || channels != bias.shape().back()) return {};
  return slot;
}

void give_bias(Graph& graph, NodeId product) {
  const Node& node = graph.node(product);
  if (node.input(2) != kNone || bias_of(graph, product)) return;
  Patch patch(graph);
  const ValueId zeros = patch.add_constant(node.name + "_bias",
                                           Tensor(DType::kFloat32, {filters_of(graph, node).all_outputs()}));
  patch.replace(node.output(),
                patch.add_node(node.is("MatMul") ? part_of(node, "Add", {patch.add_node(node), zeros})
                                                 : with_input(node, 2, zeros)));
  patch.apply(graph);
}

void replace_constant(Graph& graph, Slot slot, const Tensor& values, std::string_view suffix) {
  std::string name = graph.value(graph.node(slot.node).input(slot.index)).name;
  if (!name.ends_with(suffix)) name += suffix;
  Patch patch(graph);
  patch.rewire(slot.node, slot.index, patch.add_constant(name, values));
  patch.apply(graph);
}

void add_to_bias(Graph& graph, NodeId product, const std::vector<double>& amounts, std::string_view suffix) {
  const std::optional<Slot> slot = bias_of(graph, product);
  if (!slot) internal_error("a product has lost its bias");
  const Tensor bias = graph.constant(graph.node(slot->node).input(slot->index)).clone();
  for (size_t k = 0; k < amounts.size(); ++k) bias.values<float>()[k] += static_cast<float>(amounts[k]);
  replace_constant(graph, *slot, bias, suffix);
}

}  // namespace octavo
