// Cast and CastLike.
#include "ops/arithmetic.h"
#include "ops/element_type.h"
#include "ops/import.h"
#include "ops/rules.h"

namespace octavo {
namespace {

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
  if (const StoredType type = stored_type_from_onnx(node.attributes.integer("to")); is_float(type.held_as))
    node.attributes.values["to"] = static_cast<int64_t>(type.held_as);
  node.finish("Cast", {node.input(0)}, node.attributes);
}

void import_cast_like(Import& node) {
  node.attributes.values["to"] = static_cast<int64_t>(node.value(node.input(1)).dtype);
  import_cast(node);
}

}  // namespace

void define_cast(Catalog& catalog) {
  catalog.push_back({{"Cast", 1, 1, QuantRole::kFloat, infer_cast, reference_cast, import_cast}, "to"});
  catalog.push_back(spelled_out("CastLike", 2, import_cast_like));
}

}  // namespace octavo
