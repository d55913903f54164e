// A product's precision, and its constants. These are fixed here for all devices, which is why an engine
// gives the same bits on each.
#include <cmath>

#include "base/text.h"
#include "plan/draft.h"
#include "plan/node_kinds.h"
#include "plan/windowing.h"
#include "rewrite/affine.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

int filter_axis(const Node& node) {
  const bool first = node.is("Conv") || node.is("ConvInteger") ||
                     (node.is("Gemm") && node.attributes.integer("transB", 0) != 0);
  return first ? 0 : 1;
}

// From ONNX's order to [filters][height][width][channels / groups]. A volume's taps along the depth come
// before the channels; see plan/windowing.h.
Tensor arranged(const Node& node, const Tensor& weights, const Product& product) {
  const Extents& shape = weights.shape();
  if (is_matrix_product(node)) {
    const Tensor rows = filter_axis(node) == 0 ? weights : transposed(weights, {1, 0});
    return rows.reshaped({rows.shape()[0], 1, 1, rows.shape()[1]});
  }
  const auto [height, width] = product.window.size;
  const int64_t groups = product.groups, filters = product.transposed ? groups * shape[1] : shape[0];
  const int64_t depth = shape.size() > 4 ? shape[2] : 1, plane = shape[shape.size() - 2] * shape.back();
  const Extents result{filters, height, width, weights.size() / filters / height / width};
  if (!product.transposed && depth * plane == 1) return weights.reshaped(result);
  const Tensor grouped = weights.reshaped({groups, shape[0] / groups, shape[1], depth, plane});
  return transposed(grouped, product.transposed ? Extents{0, 2, 4, 3, 1} : Extents{0, 1, 4, 3, 2})
      .reshaped(result);
}

// Whether a weight's scales vary from filter to filter only. A depthwise ConvTranspose has a filter for each
// input channel.
bool scales_follow_filters(const Graph& graph, const Node& node, const Node& dequantize) {
  const Shape& shape = graph.value(node.input(1)).shape;
  const auto rank = static_cast<int64_t>(shape.size());
  const int64_t axis = (dequantize.attributes.integer("axis", 1) + rank) % rank;
  if (graph.constant(dequantize.input(1)).size() == 1 || axis == filter_axis(node)) return true;
  return node.is("ConvTranspose") && axis == 0 && shape[1] == 1 &&
         shape[0] == node.attributes.integer("group", 1);
}

// Empty if it can run in INT8. `why_unquantized` is given if nothing in the graph is quantized.
std::string why_float(const Graph& graph, const Node& node, const std::string& why_unquantized) {
  if (is_integer_product(node)) return "";
  const Node* weights = graph.producer(node.input(1), "DequantizeLinear");
  const Node* marker = graph.producer(node.input(0), "Identity");
  const bool codes = dequantized_from(graph, (marker != nullptr ? *marker : node).input(0)).has_value();
  if (is_pinned_to_float(node))
    return fmt::format("--layer-precision asks for {}", name_of(*node.notes.precision));
  if (codes && weights != nullptr)
    return scales_follow_filters(graph, node, *weights)
               ? ""
               : "its weights' scales do not run along the output channels";
  if (!node.notes.why.empty()) return node.notes.why;
  if (!why_unquantized.empty()) return why_unquantized;
  const std::string input = quote(graph.value(node.input(0)).name);
  if (graph.producer(node.input(0), "DequantizeLinear") != nullptr && !codes)
    return fmt::format("its input {} is not quantized with one constant scale", input);
  if (weights != nullptr) return fmt::format("its input {} is not quantized in the model", input);
  return codes ? "its weights do not come straight from a DequantizeLinear"
               : "neither its input nor its weights are quantized in the model";
}

void set_int8_weights(const Graph& graph, const Node& node, float input_scale, Product& product) {
  const Node* dequantize = graph.producer(node.input(1), "DequantizeLinear");
  Tensor codes = graph.constant(dequantize != nullptr ? dequantize->input(0) : node.input(1));
  const Tensor zero = graph.constant(dequantize != nullptr ? dequantize->input(2) : node.input(3));
  const std::vector<float> scales =
      dequantize != nullptr ? to_floats(graph.constant(dequantize->input(1))) : std::vector<float>{1};
  const Extents zeros = zero ? to_integers(zero) : Extents{0};
  // Kernels multiply by signed bytes: shift unsigned ones, and their zero point with them.
  const int shift = codes.dtype() == DType::kUInt8 ? 128 : 0;
  if (shift != 0) {
    const Tensor shifted(DType::kInt8, codes.shape());
    std::ranges::transform(codes.values<uint8_t>(), shifted.values<uint8_t>().begin(),
                           [](uint8_t code) { return code ^ 128; });
    codes = shifted;
  }
  product.weights = arranged(node, codes, product);
  for (int k = 0; k < product.filters(); ++k) {
    product.scale.push_back(input_scale * scales[k % scales.size()]);
    product.weight_zero.push_back(static_cast<int32_t>(zeros[k % zeros.size()]) - shift);
  }
  if (std::ranges::count(product.weight_zero, 0) == product.filters()) product.weight_zero.clear();
}

void set_float_weights(const Drafting& drafting, const Node& node, Layer& layer, Product& product) {
  product.weights =
      arranged(node, cast(weight_values(drafting.graph, node.input(1)), DType::kFloat32), product);
  set_float_precision(drafting, node, layer);
  if (layer.precision != Precision::kFp16) return;
  constexpr float kSmallestNormalHalf = 0x1p-14f;
  float largest = 0;
  for (const float weight : product.weights.values<float>()) largest = std::max(largest, std::abs(weight));
  if (largest > kLargestHalf || (largest > 0 && largest < kSmallestNormalHalf && !is_pinned_to_float(node))) {
    layer.precision = Precision::kFp32;
    layer.why += "; its weights do not fit fp16";
  }
}

// Folds the leading steps that only scale and shift each channel. Returns the nodes that are left.
std::span<const NodeId> fold_affine_steps(const Graph& graph, std::span<const NodeId> nodes, ValueId& result,
                                          Product& product) {
  const int axis = product.matrix ? graph.value(result).rank() - 1 : 1;
  for (; !nodes.empty() && graph.value(result).readers.size() == 1; nodes = nodes.subspan(1)) {
    const Node& node = graph.node(nodes[0]);
    const std::optional<Affine> affine = affine_of(graph, node, result, axis);
    if (!affine || (product.scale.empty() && std::ranges::count(affine->gain, 1.0f) != product.filters()))
      break;
    for (int k = 0; k < product.filters(); ++k) {
      if (!product.scale.empty()) product.scale[k] *= affine->gain[k];
      product.bias[k] = product.bias[k] * affine->gain[k] + affine->shift[k];
    }
    result = node.output();
  }
  return nodes;
}

// Saves a multiplication for each element. A positive factor commutes with a residual and a clip.
void fold_inverse_scale(Layer& layer) {
  const float factor = layer.outputs[0].inverse_scale;
  const bool linear = std::ranges::all_of(layer.steps, [](const Step& step) {
    return step.kind == Step::Kind::kAddInput || (step.kind == Step::Kind::kApply && step.fn == Fn::kClip);
  });
  if (layer.outputs.size() != 1 || !layer.outputs[0].quantized || !linear ||
      !(factor > 0 && std::isfinite(factor)))
    return;
  auto& product = std::get<Product>(layer.main);
  for (float& scale : product.scale) scale *= factor;
  for (float& bias : product.bias) bias *= factor;
  for (Step& step : layer.steps) {
    step.alpha *= factor;
    step.beta *= factor;
  }
  layer.outputs[0].inverse_scale = 1;
}

}  // namespace

bool multiplies_rounded_floats(const Graph& graph, const Node& node) {
  if (node.op->role != QuantRole::kProduct || !dequantized_from(graph, node.input(0))) return false;
  const std::optional<NodeKind> kind = kind_of(graph, node);
  return kind && kind->kind == Group::Kind::kProduct && !why_float(graph, node, "").empty();
}

void set_float_precision(const Drafting& drafting, const Node& node, Layer& layer) {
  layer.precision = is_pinned_to_float(node) ? *node.notes.precision : drafting.options.float_type;
  if (layer.precision != Precision::kFp16 || drafting.backend.traits().fp16) return;
  layer.precision = Precision::kFp32;
  layer.why += "; this device runs fp16 as fp32";
}

void draft_product(const Drafting& drafting, Draft& draft) {
  const Graph& graph = drafting.graph;
  const Node& node = graph.node(draft.nodes[0]);
  Layer& layer = draft.layer;
  auto& product = layer.main.emplace<Product>();
  product.matrix = is_matrix_product(node);
  product.transposed = node.is("ConvTranspose");
  product.groups = static_cast<int>(node.attributes.integer("group", 1));
  if (!product.matrix) product.window = Windowing(graph, node).window();
  draft.read_for_main(graph, node.input(0));

  layer.why = why_float(
      graph, node,
      drafting.has_int8 ? ""
                        : fmt::format("the engine is built for {}", name_of(drafting.options.float_type)));
  if (layer.why.empty()) {
    layer.precision = Precision::kInt8;
    layer.why = node.notes.why.empty() ? "input and weights are quantized in the model" : node.notes.why;
    set_int8_weights(graph, node, layer.inputs[0].scale, product);
  } else {
    set_float_weights(drafting, node, layer, product);
  }

  product.bias.resize(product.filters());
  const Tensor third = graph.constant(node.input(2));
  if (third && is_integer_product(node)) {
    layer.inputs[0].zero_point = static_cast<int>(to_integers(third)[0]);
  } else if (third) {
    const std::vector<float> bias = to_floats(third);
    for (int k = 0; k < product.filters(); ++k) product.bias[k] = bias[k % bias.size()];
  } else if (node.input(2) != kNone) {
    product.zero_point_input = draft.read(graph, node.input(2));
  }

  ValueId result = node.output();
  std::span<const NodeId> rest = std::span(draft.nodes).subspan(1);
  if (is_integer_product(node) && !rest.empty() && graph.value(result).readers.size() == 1) {
    result = graph.node(rest[0]).output();  // The Cast to float.
    rest = rest.subspan(1);
  }
  rest = fold_affine_steps(graph, rest, result, product);
  draft_steps(graph, rest, result, draft);
  if (layer.precision == Precision::kInt8) fold_inverse_scale(layer);
}

}  // namespace octavo
