#include "plan/node_kinds.h"

#include "base/text.h"
#include "ops/geometry.h"
#include "rewrite/rounding.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

using Kind = Group::Kind;

bool is_narrow_float(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat16; }

NodeKind unless(Kind kind, std::string why_not) {
  return {why_not.empty() ? kind : Kind::kHost, std::move(why_not)};
}

std::string why_not_image(const Graph& graph, const Node& node, bool has_window) {
  const Value& x = graph.value(node.input(0));
  if (x.rank() != 4) return "it has more than two spatial dimensions";
  if (!x.shape[1].is_constant()) return "its number of channels is free";
  if (has_window && !window_of(graph, node)) return "its padding depends on a free size";
  return "";
}

std::string why_not_product(const Graph& graph, const Node& node) {
  const Value &x = graph.value(node.input(0)), &weights = graph.value(node.input(1));
  if (!is_weight(graph, node.input(1))) return "both of its factors are computed";
  if (product(weights.shape) == 0) return "it has no weights";
  if (is_integer_product(node)) {
    const ValueId x_zero = node.input(2), weight_zero = node.input(3);
    if (x_zero != kNone && product(graph.value(x_zero).shape) != 1)
      return "its input has a zero point for each row";
    if (weight_zero != kNone && !graph.constant(weight_zero)) return "its weights' zero point is computed";
  } else if (!is_narrow_float(x.dtype)) {
    return fmt::format("it multiplies {}", name_of(x.dtype));
  } else if (node.input(2) != kNone && !graph.constant(node.input(2))) {
    return "its bias is computed";
  }
  if (!is_matrix_product(node)) return why_not_image(graph, node, true);
  if (x.rank() < 2 || weights.rank() != 2) return "its factors are not rows and one matrix";
  return x.shape.back().is_constant() ? "" : "its depth is free";
}

std::string why_not_arithmetic(const Value& value) {
  return is_narrow_float(value.dtype) || is_8bit(value.dtype)
             ? ""
             : fmt::format("it works on {}", name_of(value.dtype));
}

// Steps work in FP32, which holds neither doubles nor large integers.
bool is_map(const Graph& graph, const Node& node) {
  const DType result = graph.value(node.output()).dtype;
  if (node.is("Cast")) {
    const DType from = graph.value(node.input(0)).dtype;
    return is_narrow_float(result) && (is_narrow_float(from) || is_8bit(from) || from == DType::kBool ||
                                       from == DType::kInt32 || from == DType::kInt64);
  }
  const auto fits = [](DType dtype) { return is_narrow_float(dtype) || dtype == DType::kBool; };
  const std::optional<Elementwise> function = function_of(graph, node);
  return function && fits(result) &&
         std::ranges::all_of(function->arguments, [&](ValueId id) { return fits(graph.value(id).dtype); });
}

}  // namespace

bool is_integer_product(const Node& node) { return node.is("ConvInteger") || node.is("MatMulInteger"); }

bool is_matrix_product(const Node& node) {
  return node.is("Gemm") || node.is("MatMul") || node.is("MatMulInteger");
}

bool has_quantized_nodes(const Graph& graph) {
  return std::ranges::any_of(graph.order(), [&](NodeId id) {
    return graph.node(id).op->role == QuantRole::kQuantizer || is_integer_product(graph.node(id));
  });
}

std::optional<Elementwise> function_of(const Graph& graph, const Node& node) {
  return node.op->elementwise != nullptr && !node.is("Cast") ? node.op->elementwise(graph, node)
                                                             : std::nullopt;
}

std::optional<NodeKind> kind_of(const Graph& graph, const Node& node) {
  const Value& result = graph.value(node.output());
  if (rounding_of(graph, &node) || is_weight(graph, node.output()) ||
      (node.outputs.size() == 1 && result.symbolic))
    return {};
  if (node.outputs.size() > 1) return NodeKind{Kind::kHost, "no kernel gives all of its outputs"};
  if (is_matrix_product(node) || node.is("Conv") || node.is("ConvTranspose") || node.is("ConvInteger"))
    return unless(Kind::kProduct, why_not_product(graph, node));
  const bool global = node.is("GlobalAveragePool") || node.is("GlobalMaxPool");
  if (global || node.is("MaxPool") || node.is("AveragePool")) {
    const std::string why_not = why_not_image(graph, node, !global);
    return unless(Kind::kPool, why_not.empty() ? why_not_arithmetic(result) : why_not);
  }
  if (node.is("Resize") || node.is("Pad")) {
    if (node.is("Resize") && is_8bit(result.dtype) && role_of(graph, node) != QuantRole::kMoves)
      return NodeKind{Kind::kHost, "it interpolates plain integers"};
    return unless(Kind::kResample,
                  resampling_of(graph, node) ? why_not_arithmetic(result) : "its parameters are computed");
  }
  if (node.is("Slice")) return unless(Kind::kView, slicing_of(graph, node) ? "" : "its bounds are computed");
  if (only_reshapes(node) || node.is("Identity") || node.is("Transpose") || node.is("Expand") ||
      node.is("Concat"))
    return NodeKind{Kind::kView};
  if (is_map(graph, node)) return NodeKind{Kind::kMap};
  if (node.op->role == QuantRole::kQuantizer)
    return NodeKind{Kind::kHost, "its scale is not one constant for the whole tensor"};
  return NodeKind{Kind::kHost,
                  fmt::format("there is no kernel for {} on {}", node.op->name, name_of(result.dtype))};
}

std::vector<ValueId> data_inputs(const Graph& graph, const Node& node, Group::Kind kind) {
  if (const auto function = kind == Kind::kMap ? function_of(graph, node) : std::nullopt)
    return function->arguments;
  std::vector<ValueId> inputs = {node.input(0)};
  if (kind == Kind::kHost || node.is("Concat")) inputs = node.inputs;
  if (kind == Kind::kProduct && is_integer_product(node)) inputs.push_back(node.input(2));
  std::erase(inputs, kNone);
  return inputs;
}

}  // namespace octavo
