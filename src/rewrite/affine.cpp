#include "rewrite/affine.h"

#include <cmath>

#include "rewrite/rules.h"

namespace octavo {
namespace {

// Of a Conv, ConvTranspose or Gemm: multiplies each filter's weights by its gain.
Tensor scaled_weights(const Node& product, const Tensor& weights, const std::vector<float>& gain) {
  Tensor result = weights.clone();
  const Extents& shape = weights.shape();
  const bool filters_first =
      product.is("Conv") || (product.is("Gemm") && product.attributes.integer("transB", 0) != 0);
  const int64_t run = dense_strides(shape)[filters_first ? 0 : 1];
  const int64_t group_inputs = shape[0] / product.attributes.integer("group", 1);
  float* values = result.values<float>().data();
  for (int64_t i = 0; i < result.size() / run; ++i) {
    const float factor = gain[filters_first ? i : i / shape[1] / group_inputs * shape[1] + i % shape[1]];
    for (int64_t j = 0; j < run; ++j) values[i * run + j] *= factor;
  }
  return result;
}

std::optional<Patch> fold_into(const Site& site, const Node& product) {
  const Graph& graph = site.graph;
  const Value& result = graph.value(product.output());
  const std::optional<Affine> affine = affine_of(graph, site.node, product.output(), 1);
  if (!affine || result.dtype != DType::kFloat32) return {};
  if (product.attributes.real("beta", 1) != 1) return {};
  // The planner folds into quantized weights' scales, where a negative gain does no harm.
  const Tensor weights = graph.constant(product.input(1));
  if (!weights || weights.size() == 0) return {};
  if (graph.only_reader(product.output()) == nullptr) return site.decline("others read the unscaled result");
  if (std::string why = why_not_merged(product, site.node); !why.empty()) return site.decline(std::move(why));

  std::optional<std::vector<float>> bias = std::vector<float>(affine->gain.size());
  if (product.input(2) != kNone) {
    const Tensor given = graph.constant(product.input(2));
    bias = product.is("Gemm") ? channel_values(given, result.shape, 1)
                              : channel_values(given, {result.shape[1]}, 0);
  }
  if (!bias) return site.decline("the bias is not one constant for each channel");
  for (size_t k = 0; k < bias->size(); ++k) (*bias)[k] = (*bias)[k] * affine->gain[k] + affine->shift[k];

  Patch patch(graph);
  const Tensor new_bias = float_tensor({static_cast<int64_t>(bias->size())}, *bias);
  Node folded = with_input(product, 2, patch.add_constant(product.name + "_bias", new_bias));
  if (std::ranges::any_of(affine->gain, [](float gain) { return gain != 1; })) {
    const Value& old = graph.value(product.input(1));
    folded.inputs[1] = patch.add_constant(old.name, scaled_weights(product, weights, affine->gain));
    if (old.readers.size() == 1) patch.replace(product.input(1), folded.inputs[1]);  // It keeps its name.
  }
  merge_notes(folded.notes, site.node.notes);
  patch.replace(site.node.output(), patch.add_node(folded));
  return patch;
}

}  // namespace

std::optional<std::vector<float>> channel_values(const Tensor& constant, const Shape& shape, int axis) {
  const int skipped = static_cast<int>(shape.size()) - constant.rank();
  if (!constant || skipped < 0 || !shape[axis].is_constant()) return {};
  const int64_t channels = shape[axis].value();
  if (constant.size() == 1) return std::vector<float>(channels, to_floats(constant)[0]);
  if (axis < skipped || constant.shape()[axis - skipped] != channels || constant.size() != channels)
    return {};
  return to_floats(constant);
}

std::optional<Affine> affine_of(const Graph& graph, const Node& node, ValueId x, int axis) {
  if (!node.is("Add") && !node.is("Sub") && !node.is("Mul") && !node.is("Div")) return {};
  const bool first = node.input(0) == x;
  if ((!first && node.input(1) != x) || !is_float(graph.value(x).dtype)) return {};
  auto values = channel_values(graph.constant(node.input(first ? 1 : 0)), graph.value(x).shape, axis);
  if (!values || (node.is("Div") && !first)) return {};
  const bool scales = node.is("Mul") || node.is("Div");
  for (float& value : *values) {
    value = node.is("Div") ? 1 / value : node.is("Sub") && first ? -value : value;
    if (!std::isfinite(value)) return {};
  }
  if (scales) return Affine{*values, std::vector<float>(values->size())};
  return Affine{std::vector<float>(values->size(), node.is("Sub") && !first ? -1 : 1), *values};
}

// As Mul and Add it folds, fuses and moves like any other arithmetic.
std::optional<Patch> expand_batch_norm(const Site& site) {
  const Node& node = site.node;
  if (!node.is("BatchNormalization") || node.outputs.size() != 1 || site.input(0).rank() < 2) return {};
  std::vector<float> statistics[4];
  for (int i = 0; i < 4; ++i) {
    if (!site.input(i + 1).constant) return site.decline("its statistics are computed");
    statistics[i] = to_floats(site.input(i + 1).constant);
  }
  auto& [gain, shift, mean, variance] = statistics;
  for (size_t k = 0; k < gain.size(); ++k) {
    const double exact = gain[k] / std::sqrt(double{variance[k]} + node.attributes.real("epsilon", 1e-5f));
    gain[k] = static_cast<float>(exact);
    shift[k] = static_cast<float>(shift[k] - mean[k] * exact);
  }
  Extents shape(site.input(0).rank() - 1, 1);
  shape[0] = static_cast<int64_t>(gain.size());
  Patch patch(site.graph);
  const auto constant = [&](const char* suffix, const std::vector<float>& values) {
    return patch.add_constant(node.name + suffix, cast(float_tensor(shape, values), site.input(0).dtype));
  };
  const ValueId scaled = patch.add_node(part_of(node, "Mul", {node.input(0), constant("_gain", gain)}));
  patch.replace(node.output(), patch.add_node(part_of(node, "Add", {scaled, constant("_shift", shift)})));
  return patch;
}

std::optional<Patch> fold_affine(const Site& site) {
  if (site.node.inputs.size() != 2) return {};
  for (const ValueId input : site.node.inputs)
    for (const std::string_view kind : {"Conv", "ConvTranspose", "Gemm"})
      if (const Node* product = site.graph.producer(input, kind)) return fold_into(site, *product);
  return {};
}

}  // namespace octavo
