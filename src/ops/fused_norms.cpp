// RMSNormalization, and the normalizations into which ONNX Runtime's optimizer fuses what comes before them.
#include "ops/rules.h"
#include "ops/sizes.h"

namespace octavo {
namespace {

void finish_rms(Import& node, ValueId x, ValueId gain, int64_t axis, float epsilon) {
  const Value input = node.value(x);
  require_float(input);
  Extents axes;
  for (int64_t i = resolve_axis(axis, input.rank()); i < input.rank(); ++i) axes.push_back(i);
  // The square of an FP16 value may not be one.
  if (input.dtype == DType::kFloat16) x = node.cast_to(x, DType::kFloat32);
  const ValueId mean = node.step("ReduceMean", {node.step("Mul", {x, x}), node.integers("axes", axes)});
  const ValueId root = node.step("Sqrt", {node.step("Add", {mean, node.scalar(epsilon, x)})});
  const ValueId normal = node.cast_to(node.main_step("Div", {x, root}), node.value(gain).dtype);
  node.finish("Mul", {normal, gain}, node.attributes);
}

void import_rms(Import& node) {
  node.take_integer("stash_type", 1);
  const int64_t axis = node.take_integer("axis", -1);
  finish_rms(node, node.input(0), node.input(1), axis, node.take_real("epsilon", 1e-5F));
}

constexpr float kVendorEpsilon = 1e-12F;

void finish_layer(Import& node, ValueId x, ValueId gain, ValueId shift) {
  node.attributes.values.try_emplace("epsilon", kVendorEpsilon);
  node.finish("LayerNormalization", {x, gain, shift}, node.attributes);
}

// Input, bias and skip, whose sum is also output 3.
ValueId add_skip(Import& node, ValueId bias) {
  const ValueId biased = bias == kNone ? node.input(0) : node.step("Add", {node.input(0), bias});
  const ValueId sum = node.step("Add", {biased, node.input(1)});
  if (node.wants(3)) node.finish("Identity", {sum}, {}, 3);
  return sum;
}

void import_skip_layer(Import& node) {
  const ValueId sum = add_skip(node, node.optional_input(4));
  finish_layer(node, sum, node.input(2), node.optional_input(3));
}

void import_skip_rms(Import& node) {
  const ValueId sum = add_skip(node, node.optional_input(3));
  finish_rms(node, sum, node.input(2), -1, node.take_real("epsilon", kVendorEpsilon));
}

// The embeddings of words, positions and segments. Output 1 counts each sample's tokens, and 2 is the sum.
void import_embedding(Import& node) {
  for (ValueId& input : node.inputs) input = node.before_narrowing(input);
  const ValueId ids = node.input(0);
  require_rank(node.value(ids), 2, 2);
  const ValueId positions =
      node.has_input(8)
          ? node.step("Gather", {node.input(3), node.input(8)})
          : node.step("Slice", {node.input(3), node.integers("starts", {0}), size_along(node, ids, 1)});
  ValueId sum = node.step("Add", {node.step("Gather", {node.input(2), ids}), positions});
  if (node.has_input(1)) sum = node.step("Add", {sum, node.step("Gather", {node.input(4), node.input(1)})});
  node.take_integer("mask_index_type", 1);
  finish_layer(node, sum, node.input(5), node.input(6));
  if (node.wants(1) && node.has_input(7)) {
    const ValueId seen = node.step("Equal", {node.input(7), node.scalar(1, node.input(7))});
    node.finish("ReduceSum", {node.cast_to(seen, DType::kInt32), node.integers("axes", {1})},
                {{{"keepdims", int64_t{0}}}}, 1);
  }
  if (node.wants(2)) node.finish("Identity", {sum}, {}, 2);
}

}  // namespace

void define_fused_norms(Catalog& catalog) {
  catalog.insert(catalog.end(),
                 {
                     spelled_out("RMSNormalization", 2, import_rms),
                     spelled_out("SimplifiedLayerNormalization", 2, import_rms),
                     spelled_out("com.microsoft.EmbedLayerNormalization", 9, import_embedding),
                     spelled_out("com.microsoft.SkipLayerNormalization", 5, import_skip_layer),
                     spelled_out("com.microsoft.SkipSimplifiedLayerNormalization", 4, import_skip_rms),
                 });
}

}  // namespace octavo
