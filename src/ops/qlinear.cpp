// Operators with quantization built in. Each becomes DequantizeLinear, a float operator and QuantizeLinear,
#include "ops/import.h"
#include "ops/rules.h"
#include "ops/softmax.h"

namespace octavo {
namespace {

// or an integer product and its scales, so that the rest of Octavo knows only those forms.
Attributes along(int64_t axis) { return {{{"axis", axis}}}; }

bool is_single(const Import& node, ValueId id) { return product(node.value(id).shape) == Dim(1); }

// The codes at input `first`, with their scale and zero point after them. Several scales run along `axis`.
ValueId dequantized(Import& node, size_t first, int64_t axis = 1) {
  const ValueId codes = node.input(first);
  ValueId scale = node.input(first + 1);
  ValueId zero_point = node.optional_input(first + 2);
  // Here one of the two may be for each channel and the other not.
  if (zero_point != kNone && is_single(node, scale) != is_single(node, zero_point)) {
    const ValueId shape = node.step("Shape", {is_single(node, scale) ? zero_point : scale});
    ValueId& single = is_single(node, scale) ? scale : zero_point;
    single = node.step("Expand", {single, shape});
  }
  return node.step("DequantizeLinear", {codes, scale, zero_point},
                   is_single(node, scale) ? Attributes() : along(axis));
}

// QuantizeLinear's arguments, with the scale at input `first`. Without a zero point after it, the codes have
// the type of those at input `like`.
std::vector<ValueId> quantizing(Import& node, ValueId result, size_t first, size_t like = 0) {
  require_scalar(node.value(node.input(first)));
  return {result, node.input(first),
          node.has_input(first + 1) ? node.input(first + 1) : node.scalar(0, node.input(like))};
}

void finish_quantized(Import& node, ValueId result, size_t first, size_t like = 0) {
  node.finish("QuantizeLinear", quantizing(node, result, first, like));
}

// An INT32 bias counts in steps of the two factors' scales, which are inputs 1 and 4.
ValueId dequantized_bias(Import& node, size_t index) {
  if (!node.has_input(index)) return kNone;
  const ValueId scale = node.step("Mul", {node.input(1), node.input(4)});
  const int64_t last_axis = node.value(node.input(index)).rank() - 1;
  return node.step("DequantizeLinear", {node.input(index), scale},
                   is_single(node, scale) ? Attributes() : along(last_axis));
}

void import_conv(Import& node) {
  const std::vector arguments{dequantized(node, 0), dequantized(node, 3, 0), dequantized_bias(node, 8)};
  finish_quantized(node, node.main_step("Conv", arguments, node.attributes), 6);
}

void import_matmul(Import& node) {
  const int64_t rows = node.value(node.input(0)).rank() - 2;
  const int64_t columns = node.value(node.input(3)).rank() - 1;
  const std::vector arguments{dequantized(node, 0, rows), dequantized(node, 3, columns)};
  finish_quantized(node, node.main_step("MatMul", arguments, node.attributes), 6);
}

void import_qgemm(Import& node) {
  const int64_t columns = node.attributes.integer("transB", 0) != 0 ? 0 : 1;
  const std::vector arguments{dequantized(node, 0), dequantized(node, 3, columns), dequantized_bias(node, 6)};
  // The bias is added to the integer sums, so alpha scales it too.
  if (node.attributes.has("alpha")) node.attributes.values["beta"] = node.attributes.real("alpha", 1);
  if (node.has_input(7)) {
    finish_quantized(node, node.main_step("Gemm", arguments, node.attributes), 7);
  } else {
    node.finish("Gemm", arguments, node.attributes);
  }
}

void add_binary(Import& node, std::string_view op) {
  const std::vector arguments{dequantized(node, 0), dequantized(node, 3)};
  finish_quantized(node, node.main_step(op, arguments, node.attributes), 6);
}

void add_unary(Import& node, std::string_view op) {
  finish_quantized(node, node.main_step(op, {dequantized(node, 0)}, node.attributes), 3);
}

void add_pool(Import& node, std::string_view op) {
  if (node.take_integer("channels_last", 0) == 0) {
    add_unary(node, op);
    return;
  }
  const Value input = node.value(node.input(0));
  require_rank(input, 3, kAnyNumber);
  Extents to_first{0, input.rank() - 1};
  Extents to_last{0};
  for (int axis = 1; axis + 1 < input.rank(); ++axis) {
    to_first.push_back(axis);
    to_last.push_back(axis + 1);
  }
  to_last.push_back(1);
  node.inputs[0] = node.step("Transpose", {node.input(0)}, {{{"perm", to_first}}});
  const ValueId pooled = node.main_step(op, {dequantized(node, 0)}, node.attributes);
  const ValueId codes = node.step("QuantizeLinear", quantizing(node, pooled, 3));
  node.finish("Transpose", {codes}, {{{"perm", to_last}}});
}

void import_concat(Import& node) {
  std::vector<ValueId> parts{dequantized(node, 2)};
  for (size_t first = 5; first < node.inputs.size(); first += 3) parts.push_back(dequantized(node, first));
  finish_quantized(node, node.main_step("Concat", parts, node.attributes), 0, 2);
}

void import_qlinear_softmax(Import& node) {
  const bool flattens = node.take_integer("opset", 13) < 13;
  node.attributes.values["axis"] = node.attributes.integer("axis", -1);
  const ValueId input = dequantized(node, 0);
  const auto reshape = flattens ? add_flattened_softmax(node, "Softmax", input) : std::nullopt;
  finish_quantized(
      node, reshape ? node.step("Reshape", *reshape) : node.main_step("Softmax", {input}, node.attributes),
      3);
}

// As ONNX Runtime's dynamic quantizer spells it, before its optimizer fuses the nodes.
void add_scaled_product(Import& node, std::vector<ValueId> integers, ValueId a_scale, ValueId b_scale,
                        ValueId bias) {
  const ValueId sums = node.main_step("MatMulInteger", std::move(integers), node.attributes);
  const std::vector factors{node.cast_to(sums, node.value(b_scale).dtype),
                            node.step("Mul", {a_scale, b_scale})};
  if (bias == kNone) {
    node.finish("Mul", factors);
  } else {
    node.finish("Add", {node.step("Mul", factors), bias});
  }
}

void import_integer_to_float(Import& node) {
  add_scaled_product(node, {node.input(0), node.input(1), node.optional_input(4), node.optional_input(5)},
                     node.input(2), node.input(3), node.optional_input(6));
}

void import_dynamic_matmul(Import& node) {
  const std::vector<ValueId> a = node.step_with_outputs("DynamicQuantizeLinear", {node.input(0)});
  add_scaled_product(node, {a[0], node.input(1), a[2], node.optional_input(3)}, a[1], node.input(2),
                     node.optional_input(4));
}

}  // namespace

void define_qlinear(Catalog& catalog) {
  catalog.insert(
      catalog.end(),
      {
          spelled_out("QLinearConv", 9, import_conv),
          spelled_out("QLinearMatMul", 8, import_matmul),
          spelled_out("com.microsoft.DynamicQuantizeMatMul", 5, import_dynamic_matmul),
          spelled_out("com.microsoft.MatMulIntegerToFloat", 7, import_integer_to_float),
          spelled_out("com.microsoft.QGemm", 9, import_qgemm),
          spelled_out("com.microsoft.QLinearAdd", 8, [](Import& node) { add_binary(node, "Add"); }),
          spelled_out("com.microsoft.QLinearAveragePool", 5,
                      [](Import& node) { add_pool(node, "AveragePool"); }),
          spelled_out("com.microsoft.QLinearConcat", kAnyNumber, import_concat),
          spelled_out("com.microsoft.QLinearGlobalAveragePool", 5,
                      [](Import& node) { add_pool(node, "GlobalAveragePool"); }),
          spelled_out("com.microsoft.QLinearLeakyRelu", 5,
                      [](Import& node) { add_unary(node, "LeakyRelu"); }),
          spelled_out("com.microsoft.QLinearMul", 8, [](Import& node) { add_binary(node, "Mul"); }),
          spelled_out("com.microsoft.QLinearSigmoid", 5, [](Import& node) { add_unary(node, "Sigmoid"); }),
          spelled_out("com.microsoft.QLinearSoftmax", 5, import_qlinear_softmax),
      });
}

}  // namespace octavo
