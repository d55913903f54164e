#include "rewrite/rounding.h"

#include "base/arrays.h"
#include "ops/evaluate.h"

namespace octavo {

std::optional<Rounding> rounding_of(const Graph& graph, const Node* node) {
  if (node == nullptr || !(node->is("QuantizeLinear") || node->is("DequantizeLinear"))) return {};
  const bool quantizes = node->is("QuantizeLinear");
  const DType codes = graph.value(quantizes ? node->output() : node->input(0)).dtype;
  const DType reals = graph.value(quantizes ? node->input(0) : node->output()).dtype;
  const Tensor scale = graph.constant(node->input(1)), zero = graph.constant(node->input(2));
  if (!is_8bit(codes) || !is_float(reals) || graph.constant(node->input(0))) return {};
  if (!scale || scale.size() == 0 || (node->input(2) != kNone && (!zero || zero.size() == 0))) return {};
  // Some exporters write one scale as a vector of equal ones.
  const std::vector<float> scales = to_floats(scale);
  const Extents zeros = zero ? to_integers(zero) : Extents{0};
  const auto varies = [](const auto& values) {
    return std::ranges::adjacent_find(values, std::not_equal_to<>()) != values.end();
  };
  if (varies(scales) || varies(zeros)) return {};
  return Rounding{codes, scales[0], static_cast<int>(zeros[0])};
}

std::optional<Rounding> dequantized_from(const Graph& graph, ValueId value) {
  return rounding_of(graph, graph.producer(value, "DequantizeLinear"));
}

bool is_weight(const Graph& graph, ValueId value) {
  if (graph.constant(value)) return true;
  const Node* node = graph.producer(value, "DequantizeLinear");
  return node != nullptr && std::ranges::all_of(node->inputs, [&](ValueId input) {
           return input == kNone || graph.constant(input);
         });
}

Tensor weight_values(const Graph& graph, ValueId value) {
  if (value == kNone || graph.constant(value)) return graph.constant(value);
  const Node& node = graph.node(graph.value(value).producer);
  std::vector<Tensor> inputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) inputs.push_back(graph.constant(input));
  Tensor result(graph.value(value).dtype, evaluate(graph.value(value).shape));
  evaluate_node(node, inputs, {&result, 1});
  return result;
}

}  // namespace octavo
