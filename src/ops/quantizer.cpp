// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.
#include <cmath>

#include "ops/arithmetic.h"
#include "ops/element_type.h"
#include "ops/import.h"
#include "ops/rules.h"
#include "ops/wide_quantizer.h"

namespace octavo {
namespace {

void check_scale(Inference& node) {
  const Value& input = *node.inputs[0];
  const Value& scale = *node.inputs[1];
  require_float(scale);
  require_rank(scale, 0, 1);
  const int64_t given_axis = node.attributes.integer("axis", 1);
  if (product(scale.shape) != Dim(1)) {
    const int axis = resolve_axis(given_axis, input.rank());
    agree(scale.shape[0], input.shape[axis], node.assumptions,
          fmt::format("the scale {} to have one element, or one for each position along axis {} of {}",
                      quote(scale.name), axis, describe(input)));
  }
  if (const Value* zero_point = optional_input(node, 2)) {
    require_rank(*zero_point, 0, 1);
    agree(product(zero_point->shape), product(scale.shape), node.assumptions,
          fmt::format("the zero point {} to have as many elements as the scale", quote(zero_point->name)));
  }
  if (!scale.constant) return;
  for (const float step : to_floats(scale.constant)) {
    if (!std::isfinite(step)) {
      refuse(fmt::format("the scale {} holds {}", quote(scale.name), step),
             "quantize the model again, on data that keeps its values finite");
    }
  }
}

void infer_quantize(Inference& node) {
  require_float(*node.inputs[0]);
  check_scale(node);
  const Value* zero_point = optional_input(node, 2);
  const DType dtype = zero_point ? zero_point->dtype : DType::kUInt8;
  if (!is_8bit(dtype)) unsupported(fmt::format("quantizing to {}", name_of(dtype)));
  set_output(node, dtype, node.inputs[0]->shape);
}

void infer_dequantize(Inference& node) {
  const Value& input = *node.inputs[0];
  if (!is_8bit(input.dtype) && input.dtype != DType::kInt32) unsupported("dequantizing " + describe(input));
  check_scale(node);
  if (const Value* zero_point = optional_input(node, 2)) require_type(*zero_point, input.dtype);
  set_output(node, node.inputs[1]->dtype, input.shape);
}

// Calls run(first element, count, scale, zero point) for each run of elements that share a scale.
template <class Run>
void for_each_run(const Attributes& attributes, Inputs inputs, Run run) {
  const std::vector<float> scales = to_floats(inputs[1]);
  const Extents zeros = optional_input(inputs, 2) ? to_integers(inputs[2]) : Extents(scales.size());
  Lanes lanes{1, 1, inputs[0].size()};
  if (scales.size() != 1) {
    const int axis = resolve_axis(attributes.integer("axis", 1), inputs[0].rank());
    lanes = lanes_of(inputs[0].shape(), axis, axis + 1);
  }
  for (int64_t outer = 0; outer < lanes.outer; ++outer) {
    for (int64_t i = 0; i < lanes.length; ++i) run(lanes.at(outer, i, 0), lanes.inner, scales[i], zeros[i]);
  }
}

void reference_quantize(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Tensor input = cast(inputs[0], DType::kFloat32);
  const std::span<const float> x = input.values<float>();
  const std::span<uint8_t> codes = outputs[0].values<uint8_t>();
  const int lowest = outputs[0].dtype() == DType::kInt8 ? -128 : 0;
  for_each_run(attributes, inputs, [&](int64_t first, int64_t count, float scale, int64_t zero_point) {
    for (int64_t i = first; i < first + count; ++i) {
      const float steps = scale == 0 ? 0 : x[i] / scale;
      codes[i] = static_cast<uint8_t>(quantize(steps, 1, static_cast<int>(zero_point), lowest, lowest + 255));
    }
  });
}

void reference_dequantize(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  const Tensor input = cast(inputs[0], DType::kInt32);
  const Tensor result(DType::kFloat32, input.shape());
  const std::span<const int32_t> codes = input.values<int32_t>();
  const std::span<float> y = result.values<float>();
  for_each_run(attributes, inputs, [&](int64_t first, int64_t count, float scale, int64_t zero_point) {
    for (int64_t i = first; i < first + count; ++i) y[i] = static_cast<float>(codes[i] - zero_point) * scale;
  });
  store(result, outputs[0]);
}

void import_quantize(Import& node) {
  node.take_integer("saturate", 1);   // It concerns only 8-bit floats.
  node.take_integer("precision", 0);  // The division is always in FP32.
  if (spell_wide_quantize(node)) return;
  node.take_integer("block_size", 0);
  const Value scale = node.value(node.input(1));
  if (const int64_t type = node.take_integer("output_dtype", 0); type != 0) {
    const DType dtype = dtype_from_onnx(type);
    if (!node.has_input(2)) {
      const ValueId shape = node.step("Shape", {node.input(1)});
      node.set_input(2, node.step("ConstantOfShape", {shape}, {{{"value", Tensor(dtype, {1})}}}));
    }
    require_type(node.value(node.input(2)), dtype);
  }
  // At kOpset the two have one type.
  if (node.value(node.input(0)).dtype != scale.dtype) {
    require_float(scale);
    for (const size_t index : {0, 1}) node.inputs[index] = node.cast_to(node.input(index), DType::kFloat32);
  }
  node.finish("QuantizeLinear", node.inputs, node.attributes);
}

void import_dequantize(Import& node) {
  if (const int64_t type = node.take_integer("output_dtype", 0); type != 0) {
    node.set_input(1, node.cast_to(node.input(1), stored_type_from_onnx(type).held_as));
  }
  if (spell_wide_dequantize(node)) return;
  node.take_integer("block_size", 0);
  node.finish("DequantizeLinear", node.inputs, node.attributes);
}

void infer_dynamic(Inference& node) {
  require_type(*node.inputs[0], DType::kFloat32);
  check(node.outputs.size() == 3, "DynamicQuantizeLinear has three outputs");
  set_output(node, DType::kUInt8, node.inputs[0]->shape);
  node.outputs[1].dtype = DType::kFloat32;
  node.outputs[2].dtype = DType::kUInt8;
}

void reference_dynamic(const Attributes& attributes, Inputs inputs, Outputs outputs) {
  float low = 0;
  float high = 0;
  for (const float x : inputs[0].values<float>()) {
    low = std::min(low, x);
    high = std::max(high, x);
  }
  const float scale = high == low ? 1 : (high - low) / 255;
  outputs[1].values<float>()[0] = scale;
  outputs[2].values<uint8_t>()[0] = static_cast<uint8_t>(quantize(-low / scale, 1, 0, 0, 255));
  reference_quantize(attributes, std::vector{inputs[0], outputs[1], outputs[2]}, outputs);
}

}  // namespace

void define_quantizers(Catalog& catalog) {
  using enum QuantRole;
  catalog.insert(
      catalog.end(),
      {
          {{"QuantizeLinear", 2, 3, kQuantizer, infer_quantize, reference_quantize, import_quantize}, "axis"},
          {{"DequantizeLinear", 2, 3, kQuantizer, infer_dequantize, reference_dequantize, import_dequantize},
           "axis"},
          {{"DynamicQuantizeLinear", 1, 1, kFloat, infer_dynamic, reference_dynamic}, "", 3},
          spelled_out("com.microsoft.QuantizeLinear", 3, import_quantize),
          spelled_out("com.microsoft.DequantizeLinear", 3, import_dequantize),
      });
}

}  // namespace octavo
