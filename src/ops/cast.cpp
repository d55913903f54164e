// Cast and CastLike.
#include <array>

#include "ops/arithmetic.h"
#include "ops/element_type.h"
#include "ops/import.h"
#include "ops/rules.h"

namespace octavo {
namespace {

constexpr int64_t kBFloat16Number = 16;

bool holds_sizes(DType dtype) {
  return dtype == DType::kInt64 || dtype == DType::kInt32 || dtype == DType::kFloat32 ||
         dtype == DType::kFloat64;
}

void infer_cast(Inference& node) {
  const Value& input = *node.inputs[0];
  const DType dtype = dtype_from_onnx(node.attributes.integer("to"));
  set_output(node, dtype, input.shape);
  if (!input.symbolic) return;
  if (dtype == DType::kBool && input.dtype == dtype) node.outputs[0].symbolic = input.symbolic;
  if (!holds_sizes(dtype)) return;
  // Only INT64 is sure to keep a huge constant, such as a Slice's "to the end".
  const auto survives = [&](const Dim& element) {
    return dtype == DType::kInt64 || !element.is_constant() ||
           (element.value() >= -kMaxExtent && element.value() <= kMaxExtent);
  };
  if (std::ranges::all_of(*input.symbolic, survives)) node.outputs[0].symbolic = input.symbolic;
}

void reference_cast(const Attributes& /*attributes*/, Inputs inputs, Outputs outputs) {
  store(inputs[0], outputs[0]);
}

void import_cast(Import& node) {
  // These concern only 8-bit floats.
  node.take_integer("saturate", 1);
  node.take_text("round_mode", "up");
  // Inside a model, bfloat16 is held as FP32.
  if (node.attributes.integer("to") == kBFloat16Number)
    node.attributes.values["to"] = static_cast<int64_t>(DType::kFloat32);
  node.finish("Cast", {node.input(0)}, node.attributes);
}

void import_cast_like(Import& node) {
  node.attributes.values["to"] = static_cast<int64_t>(node.value(node.input(1)).dtype);
  import_cast(node);
}

}  // namespace

DType dtype_from_onnx(int64_t number) {
  constexpr int64_t kString = 8;
  if (number >= 1 && number <= static_cast<int64_t>(DType::kUInt64) && number != kString) {
    return static_cast<DType>(number);
  }
  constexpr int64_t kFirstNamed = 14;
  constexpr std::array kNames{"complex64",  "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz",
                              "float8e5m2", "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",
                              "float8e8m0", "uint2",          "int2"};
  if (number == kString) unsupported("tensors of strings");
  if (number >= kFirstNamed && number - kFirstNamed < kNames.size()) {
    unsupported(fmt::format("the element type {}", kNames[number - kFirstNamed]));
  }
  unsupported(fmt::format("the element type number {}", number));
}

StoredType stored_type_from_onnx(int64_t number) {
  constexpr int64_t kUInt4 = 21, kInt4 = 22, kUInt2 = 25, kInt2 = 26;
  if (number == kBFloat16Number) return {DType::kFloat32, 16};
  if (number == kUInt4 || number == kUInt2) return {DType::kUInt8, number == kUInt4 ? 4 : 2};
  if (number == kInt4 || number == kInt2) return {DType::kInt8, number == kInt4 ? 4 : 2};
  const DType dtype = dtype_from_onnx(number);
  return {dtype, static_cast<int>(size_of(dtype)) * 8};
}

void define_cast(Catalog& catalog) {
  catalog.push_back({{"Cast", 1, 1, QuantRole::kFloat, infer_cast, reference_cast, import_cast}, "to"});
  catalog.push_back(spelled_out("CastLike", 2, import_cast_like));
}

}  // namespace octavo
