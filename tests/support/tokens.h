// The parts of a transformer, for graphs over tensors of [batch, length, width].
#pragma once

#include "base/arrays.h"
#include "ops/fused.h"
#include "support/graphs.h"

namespace octavo::testing {

class TokenBuilder : public GraphBuilder {
 public:
  using GraphBuilder::GraphBuilder;

  ValueId integer(int64_t value) { return graph.add_constant("integer", integer_tensor({}, {value})); }
  ValueId size(ValueId x, int axis) {
    return op("Gather", "size", {op("Shape", "shape", {x}), integer(axis)});
  }
  ValueId cast_to(ValueId x, DType dtype) {
    return op("Cast", "cast", {x}, {{{"to", static_cast<int64_t>(dtype)}}});
  }
  ValueId transpose(ValueId x, const Extents& order) {
    return op("Transpose", "transpose", {x}, {{{"perm", order}}});
  }
  int64_t width(ValueId x) const { return graph.value(x).shape.back().value(); }

  // It rounds its input if `quantized` is set.
  ValueId linear(const std::string& name, ValueId x, int64_t filters) {
    const ValueId input = quantized ? round(x) : x;
    const ValueId product = op("MatMul", name, {input, weights({width(x), filters}, 1)});
    return op("Add", name + "_bias", {product, floats({filters}, 0.125f)});
  }

  ValueId norm(const std::string& name, ValueId x) {
    const ValueId gain = floats({width(x)});
    return op("LayerNormalization", name, {x, gain, floats({width(x)}, 0.125f)}, {{{"epsilon", 0.01f}}});
  }

  ValueId split_heads(ValueId x, int heads) {
    return transpose(op("Reshape", "split", {x, integers({0, 0, heads, width(x) / heads})}), {0, 2, 1, 3});
  }

  // Joins the heads again.
  ValueId attend(ValueId query, ValueId key, ValueId value, ValueId mask = kNone) {
    const ValueId y = op(kAttention, "attention", {query, key, value, mask}, {{{"scale", 0.125f}}});
    return op("Reshape", "join", {transpose(y, {0, 2, 1, 3}), integers({0, 0, extent(y, 1) * width(y)})});
  }
};

}  // namespace octavo::testing
