#include "plan/node_kinds.h"

#include "base/text.h"
#include "ops/control_flow.h"
#include "ops/fused.h"
#include "ops/geometry.h"
#include "plan/whole_numbers.h"
#include "plan/windowing.h"
#include "rewrite/rounding.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

using Kind = Group::Kind;

// Each is an input of the layer.
constexpr int64_t kLongestIndexTuple = 4;

NodeKind unless(Kind kind, std::string why_not) {
  return {why_not.empty() ? kind : Kind::kHost, std::move(why_not)};
}

std::string why_not_image(const Graph& graph, const Node& node) {
  const Value& x = graph.value(node.input(0));
  if (x.rank() != 4 && x.rank() != 5) return fmt::format("it has {} spatial dimensions", x.rank() - 2);
  if (!x.shape[1].is_constant()) return "its number of channels is free";
  return Windowing(graph, node).why_not();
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
  if (!is_matrix_product(node)) return why_not_image(graph, node);
  if (x.rank() < 2 || weights.rank() != 2) return "its factors are not rows and one matrix";
  return x.shape.back().is_constant() ? "" : "its depth is free";
}

std::string why_not_arithmetic(const Value& value) {
  return is_narrow_float(value.dtype) || is_8bit(value.dtype)
             ? ""
             : fmt::format("it works on {}", name_of(value.dtype));
}

bool can_load(DType dtype) {
  return is_narrow_float(dtype) || is_8bit(dtype) || is_index_type(dtype) || dtype == DType::kBool;
}

bool is_exact_on_integers(const Graph& graph, const Node& node) {
  const DType result = graph.value(node.output()).dtype;
  return (is_index_type(result) || result == DType::kBool) &&
         std::ranges::all_of(node.inputs,
                             [&](ValueId id) { return id == kNone || can_load(graph.value(id).dtype); }) &&
         exact_in_float(graph, node);
}

// What the operator would be if the node's integers were floats.
std::optional<Elementwise> function_on_floats(const Graph& graph, Node node) {
  Graph floats;
  std::vector<ValueId> originals;
  for (ValueId& input : node.inputs) {
    if (input == kNone) continue;
    const Value& value = graph.value(originals.emplace_back(input));
    const DType dtype = value.dtype == DType::kBool ? DType::kBool : DType::kFloat32;
    input = value.constant.size() == 1 ? floats.add_constant("", cast(value.constant, dtype))
                                       : floats.add_input("", dtype, value.shape);
  }
  const NodeId id = floats.add_node(node, {""});
  std::optional<Elementwise> function = node.op->elementwise(floats, floats.node(id));
  if (function)
    for (ValueId& argument : function->arguments) argument = originals[argument];
  return function;
}

// Steps work in FP32, which holds neither doubles nor large integers.
bool is_map(const Graph& graph, const Node& node) {
  if (!node.is("Cast")) return function_of(graph, node).has_value();
  const DType result = graph.value(node.output()).dtype;
  return can_load(graph.value(node.input(0)).dtype) &&
         (is_narrow_float(result) || result == DType::kBool || is_exact_on_integers(graph, node));
}

std::string why_not_row(const Graph& graph, const Node& node, const Row& row) {
  const DType dtype = graph.value(node.input(0)).dtype;
  if (is_narrow_float(dtype) || dtype == DType::kBool) return "";
  const bool sums = row.kind == Row::Kind::kSum || row.kind == Row::Kind::kRunningSum;
  if (!sums || !is_index_type(dtype)) return fmt::format("it works on {}", name_of(dtype));
  return exact_in_float(graph, node) ? "" : "its integers may be too large for fp32";
}

std::string why_not_lookup(const Graph& graph, const Node& node) {
  if (!node.is("GatherND")) return "";
  const Dim length = graph.value(node.input(1)).shape.back();
  return length.is_constant() && length.value() <= kLongestIndexTuple ? "" : "it indexes too many axes";
}

std::string why_not_attention(const Graph& graph, const Node& node) {
  for (int i = 0; i < 3; ++i) {
    const Value& input = graph.value(node.input(i));
    if (!is_narrow_float(input.dtype)) return fmt::format("it works on {}", name_of(input.dtype));
    if (!input.shape[1].is_constant() || !input.shape[3].is_constant())
      return "the number or size of its heads is free";
  }
  return "";
}

NodeKind kind_of_product(const Graph& graph, const Node& node) {
  const std::string why_not = why_not_product(graph, node);
  const Value &a = graph.value(node.input(0)), &b = graph.value(node.input(1));
  if (!why_not.empty() && node.is("MatMul") && is_narrow_float(a.dtype) && a.rank() > 1 && b.rank() > 1)
    return {Kind::kMatMul};
  return unless(Kind::kProduct, why_not);
}

}  // namespace

bool is_narrow_float(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat16; }

bool is_plain_view(const Node& node) {
  return only_rearranges(node) || node.is("Identity") || node.is("Expand");
}

bool is_lookup(const Node& node) {
  return node.is("Gather") || node.is("GatherElements") || node.is("GatherND");
}

bool is_integer_product(const Node& node) { return node.is("ConvInteger") || node.is("MatMulInteger"); }

bool is_matrix_product(const Node& node) {
  return node.is("Gemm") || node.is("MatMul") || node.is("MatMulInteger");
}

bool holds_quantized_nodes(const Node& node) {
  return std::ranges::any_of(bodies_of(node),
                             [](const HeldGraph& body) { return has_quantized_nodes(*body.graph); });
}

bool has_quantized_nodes(const Graph& graph) {
  return std::ranges::any_of(graph.order(), [&](NodeId id) {
    const Node& node = graph.node(id);
    return node.op->role == QuantRole::kQuantizer || is_integer_product(node) || holds_quantized_nodes(node);
  });
}

std::optional<Elementwise> function_of(const Graph& graph, const Node& node) {
  if (node.op->elementwise == nullptr || node.is("Cast")) return {};
  if (std::optional<Elementwise> function = node.op->elementwise(graph, node)) return function;
  return is_exact_on_integers(graph, node) ? function_on_floats(graph, node) : std::nullopt;
}

std::optional<Row> row_of(const Graph& graph, const Node& node) {
  using enum Row::Kind;
  static const std::map<std::string_view, Row::Kind> kKinds = {{"LayerNormalization", kLayerNorm},
                                                               {"InstanceNormalization", kLayerNorm},
                                                               {octavo::kRmsNorm, kRmsNorm},
                                                               {"Softmax", kSoftmax},
                                                               {"LogSoftmax", kLogSoftmax},
                                                               {"CumSum", kRunningSum},
                                                               {"ReduceSum", kSum},
                                                               {"ReduceMean", kMean},
                                                               {"ReduceMax", kMax},
                                                               {"ReduceMin", kMin}};
  const auto found = kKinds.find(node.op->name);
  if (found == kKinds.end() || node.late) return {};
  const Attributes& attributes = node.attributes;
  const int rank = graph.value(node.input(0)).rank();
  Row row{.kind = found->second};
  const bool normalizes = row.kind <= kRmsNorm, lists_axes = row.kind >= kRunningSum;
  if (lists_axes && node.input(1) != kNone && !graph.constant(node.input(1))) return {};
  if (attributes.integer("exclusive", 0) != 0 || attributes.integer("reverse", 0) != 0) return {};
  if (normalizes) row.epsilon = attributes.real("epsilon", 1e-5f);
  Extents axes = lists_axes ? to_integers(graph.constant(node.input(1)))
                            : Extents{node.is("InstanceNormalization") ? 2 : attributes.integer("axis", -1)};
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  const bool all = axes.empty() && attributes.integer("noop_with_empty_axes", 0) == 0;
  for (int axis = 0; axis < rank; ++axis)
    if (all || (normalizes ? axis >= axes[0] : std::ranges::count(axes, axis) > 0)) row.axes.push_back(axis);
  return row.axes.empty() ? std::nullopt : std::optional(row);
}

std::optional<NodeKind> kind_of(const Graph& graph, const Node& node) {
  const Value& result = graph.value(node.output());
  if (rounding_of(graph, &node) || is_weight(graph, node.output()) ||
      (node.outputs.size() == 1 && result.symbolic))
    return {};
  if (node.late || node.is(kTrim)) return NodeKind{Kind::kHost, "the values of its inputs decide its shape"};
  if (node.outputs.size() > 1) return NodeKind{Kind::kHost, "no kernel gives all of its outputs"};
  if (is_matrix_product(node) || node.is("Conv") || node.is("ConvTranspose") || node.is("ConvInteger"))
    return kind_of_product(graph, node);
  if (const std::optional<Row> row = row_of(graph, node))
    return unless(Kind::kRow, why_not_row(graph, node, *row));
  if (node.is(kAttention)) return unless(Kind::kAttention, why_not_attention(graph, node));
  if (is_lookup(node)) return unless(Kind::kLookup, why_not_lookup(graph, node));
  const bool global = node.is("GlobalAveragePool") || node.is("GlobalMaxPool");
  if (global || node.is("MaxPool") || node.is("AveragePool")) {
    const std::string why_not = why_not_image(graph, node);
    return unless(Kind::kPool, why_not.empty() ? why_not_arithmetic(result) : why_not);
  }
  if (node.is("Resize") || node.is("Pad")) {
    if (node.is("Resize") && is_8bit(result.dtype) && role_of(graph, node) != QuantRole::kMoves)
      return NodeKind{Kind::kHost, "it interpolates plain integers"};
    return unless(Kind::kResample,
                  resampling_of(graph, node) ? why_not_arithmetic(result) : "its parameters are computed");
  }
  if (node.is("Slice")) return unless(Kind::kView, slicing_of(graph, node) ? "" : "its bounds are computed");
  if (is_plain_view(node) || node.is("Concat")) return NodeKind{Kind::kView};
  if (is_map(graph, node)) return NodeKind{Kind::kMap};
  if (is_index_type(result.dtype) && (node.is("Add") || node.is("Sub") || node.is("Mul") || node.is("Cast")))
    return NodeKind{Kind::kHost, "its integers may be too large for fp32"};
  if (node.op->role == QuantRole::kQuantizer)
    return NodeKind{Kind::kHost, "its scale is not one constant for the whole tensor"};
  return NodeKind{Kind::kHost,
                  fmt::format("there is no kernel for {} on {}", node.op->name, name_of(result.dtype))};
}

std::vector<ValueId> data_inputs(const Graph& graph, const Node& node, Group::Kind kind) {
  if (const auto function = kind == Kind::kMap ? function_of(graph, node) : std::nullopt)
    return function->arguments;
  std::vector<ValueId> inputs = {node.input(0)};
  const bool reads_all =
      kind == Kind::kHost || kind == Kind::kAttention || kind == Kind::kMatMul || kind == Kind::kLookup;
  if (reads_all || node.is("Concat") || node.is("LayerNormalization")) inputs = node.inputs;
  if (kind == Kind::kProduct && is_integer_product(node)) inputs.push_back(node.input(2));
  std::erase(inputs, kNone);
  return inputs;
}

}  // namespace octavo
