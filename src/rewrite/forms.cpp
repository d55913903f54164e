// Brings operators into the few forms that kernels are written for.
#include <numeric>
#include <utility>

#include "ops/geometry.h"
#include "rewrite/affine.h"
#include "rewrite/rounding.h"
#include "rewrite/rules.h"
#include "rewrite/shaped_patch.h"

namespace octavo {

// alpha and an awkward C become a Mul and an Add after the product, and transA a Transpose before it.
std::optional<Patch> normalize_gemm(const Site& site) {
  const Node& node = site.node;
  if (!node.is("Gemm") || !is_float(site.output().dtype) || !is_weight(site.graph, node.input(1))) return {};
  const float alpha = node.attributes.real("alpha", 1), beta = node.attributes.real("beta", 1);
  const bool transposes = node.attributes.integer("transA", 0) != 0;
  const bool plain_bias =
      node.input(2) == kNone || channel_values(site.input(2).constant, site.output().shape, 1);
  if (alpha == 1 && beta == 1 && !transposes && plain_bias) return {};

  Patch patch(site.graph);
  const auto times = [&](ValueId x, float factor) {
    if (factor == 1) return x;
    const ValueId constant =
        patch.add_constant(node.name + "_factor", cast(float_tensor({}, {factor}), site.output().dtype));
    return patch.add_node(part_of(node, "Mul", {x, constant}));
  };
  Node product = with_input(node, 2, kNone);
  product.attributes = {{{"transB", node.attributes.integer("transB", 0)}}};
  if (transposes) product.inputs[0] = patch.add_node(part_of(node, "Transpose", {node.input(0)}));
  ValueId result = times(patch.add_node(product), alpha);
  if (node.input(2) != kNone && beta != 0)
    result = patch.add_node(part_of(node, "Add", {result, times(node.input(2), beta)}));
  patch.replace(node.output(), result);
  return patch;
}

// W x = (x' W')', and the Transposes are views.
std::optional<Patch> put_weights_second(const Site& site) {
  const Node& node = site.node;
  if (!node.is("MatMul") || !is_weight(site.graph, node.input(0)) || is_weight(site.graph, node.input(1)))
    return {};
  if (site.input(0).rank() != 2 || site.input(1).rank() < 2) return {};
  Patch patch(site.graph);
  const auto flip = [&](ValueId x, int rank) {
    Extents order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[rank - 2], order[rank - 1]);
    return patch.add_node(make_node("Transpose", node.name + "/Transpose", {x}, {{{"perm", order}}}));
  };
  Node swapped = node;
  swapped.inputs = {flip(node.input(1), site.input(1).rank()), flip(node.input(0), 2)};
  patch.replace(node.output(), flip(patch.add_node(swapped), site.output().rank()));
  return patch;
}

// GPT-2 flattens its tokens for a Gemm and parts them again. With the Reshape above the product the two
// cancel, and the product's result meets the activation or the residual.
std::optional<Patch> unflatten_product(const Site& site) {
  const Graph& graph = site.graph;
  if (!only_reshapes(site.node) || site.input(0).producer == kNone || site.output().rank() < 3) return {};
  const Node* product = &graph.node(site.input(0).producer);
  const Node* bias = nullptr;
  for (size_t side = 0; side < 2 && product->is("Add"); ++side) {
    const Node* before = graph.producer(product->input(side), "MatMul");
    if (before != nullptr && graph.constant(product->input(1 - side)).rank() == 1)
      bias = std::exchange(product, before);
  }
  if (!is_any(*product, {"Gemm", "MatMul"}) || !is_weight(graph, product->input(1))) return {};
  const Value& rows = graph.value(product->input(0));
  if (rows.rank() != 2 || graph.value(product->input(1)).rank() != 2) return {};
  if (site.output().shape.back() != site.input(0).shape.back() ||
      graph.value(product->output()).shape != site.input(0).shape)
    return {};
  if (sole_reader(graph, site.node.input(0)) == nullptr || sole_reader(graph, product->output()) == nullptr)
    return {};
  const Attributes& given = product->attributes;
  if (given.real("alpha", 1) != 1 || given.real("beta", 1) != 1 || given.integer("transA", 0) != 0) return {};
  if (product->input(2) != kNone &&
      !channel_values(graph.constant(product->input(2)), site.input(0).shape, 1))
    return {};

  Shape tokens = site.output().shape;
  tokens.back() = rows.shape.back();
  ShapedPatch patch(graph, site.node.name);
  patch.offer(site.node.input(1));
  Node whole = part_of(*product, "MatMul",
                       {patch.reshape(shaped(graph, product->input(0)), tokens).id, product->input(1)});
  whole.name = product->name;
  if (given.integer("transB", 0) != 0) whole.inputs[1] = patch.add("Transpose", {product->input(1)});
  ValueId result = patch.add_node(whole);
  if (product->input(2) != kNone)
    result = patch.add_node(part_of(*product, "Add", {result, product->input(2)}));
  patch.alias(result, graph.value(product->output()).name);
  if (bias != nullptr)
    result = patch.add_node(with_input(*bias, bias->input(0) == product->output() ? 0 : 1, result));
  patch.alias(result, site.input(0).name);
  return patch.replacing(site.node.output(), result);
}

// A signal is an image of one row.
std::optional<Patch> widen_to_two_dimensions(const Site& site) {
  const Node& node = site.node;
  const bool convolves = node.is("Conv") || node.is("ConvTranspose") || node.is("ConvInteger");
  const bool pools = node.is("MaxPool") || node.is("AveragePool") || node.is("GlobalAveragePool") ||
                     node.is("GlobalMaxPool");
  if ((!convolves && !pools) || site.input(0).rank() != 3 || node.outputs.size() != 1) return {};

  Patch patch(site.graph);
  const ValueId axis = add_integers(patch, node.name + "_row_axis", {2});
  Node wide = node;
  for (int i = 0; i < (convolves ? 2 : 1); ++i)
    wide.inputs[i] = patch.add_node(make_node("Unsqueeze", node.name + "/Unsqueeze", {node.input(i), axis}));
  const auto prepend = [&](const char* name, int64_t value) {
    if (node.attributes.has(name))
      wide.attributes.values[name] = Extents{value, node.attributes.integers(name).back()};
  };
  for (const char* name : {"kernel_shape", "strides", "dilations", "output_shape"}) prepend(name, 1);
  prepend("output_padding", 0);
  if (const Extents pads = node.attributes.integers("pads", {}); pads.size() == 2)
    wide.attributes.values["pads"] = Extents{0, pads[0], 0, pads[1]};
  patch.replace(node.output(),
                patch.add_node(make_node("Squeeze", node.name + "/Squeeze", {patch.add_node(wide), axis})));
  return patch;
}

// Over both spatial axes of an image, with its channels first or last.
std::optional<Patch> reduce_as_pool(const Site& site) {
  const Node& node = site.node;
  if (!node.is("ReduceMean") && !node.is("ReduceMax")) return {};
  if (site.input(0).rank() != 4 || !is_float(site.input(0).dtype)) return {};
  Extents axes = to_integers(site.graph.constant(node.input(1)));
  for (int64_t& axis : axes) axis = (axis + 4) % 4;
  std::ranges::sort(axes);
  const bool channels_last = axes == Extents{1, 2};
  if (!channels_last && axes != Extents{2, 3}) return {};

  Patch patch(site.graph);
  const auto transpose = [&](ValueId x, const Extents& order) {
    return channels_last
               ? patch.add_node(make_node("Transpose", node.name + "/Transpose", {x}, {{{"perm", order}}}))
               : x;
  };
  Node pool = part_of(node, node.is("ReduceMean") ? "GlobalAveragePool" : "GlobalMaxPool",
                      {transpose(node.input(0), {0, 3, 1, 2})});
  pool.name = node.name;
  const ValueId pooled = patch.add_node(pool);
  const bool keeps = node.attributes.integer("keepdims", 1) != 0;
  patch.replace(node.output(), keeps
                                   ? transpose(pooled, {0, 2, 3, 1})
                                   : patch.add_node(make_node("Flatten", node.name + "/Flatten", {pooled})));
  return patch;
}

std::optional<Patch> fold_pad(const Site& site) {
  const Graph& graph = site.graph;
  const Node* pad = site.node.is("Conv") ? graph.producer(site.node.input(0), "Pad") : nullptr;
  if (pad == nullptr || site.input(0).rank() != 4) return {};
  if (std::string why = why_not_merged(site.node, *pad); !why.empty()) return site.decline(std::move(why));
  const bool zeros =
      pad->input(2) == kNone || to_floats(graph.constant(pad->input(2))) == std::vector<float>{0};
  if (!zeros || pad->attributes.text("mode", "constant") != "constant")
    return site.decline("the padding is not zeros");
  const Extents pads = to_integers(graph.constant(pad->input(1)));
  const std::optional<Window> window = window_of(graph, site.node);
  if (!window || pads.size() != 8 || pad->input(3) != kNone)
    return site.decline("the pads are not plain constants");
  if (pads[0] != 0 || pads[1] != 0 || pads[4] != 0 || pads[5] != 0 || std::ranges::min(pads) < 0)
    return site.decline("it does more than widen the image");

  Node padded = with_input(site.node, 0, pad->input(0));
  padded.attributes.values.erase("auto_pad");
  padded.attributes.values["pads"] = Extents{pads[2] + window->pad_before[0], pads[3] + window->pad_before[1],
                                             pads[6] + window->pad_after[0], pads[7] + window->pad_after[1]};
  merge_notes(padded.notes, pad->notes);
  Patch patch(graph);
  patch.replace(site.node.output(), patch.add_node(padded));
  patch.alias(pad->input(0), site.input(0).name);
  return patch;
}

}  // namespace octavo
