#include "quantize/grid.h"

#include <cmath>

#include "base/arrays.h"
#include "graph/operator.h"
#include "ops/registry.h"

namespace octavo {

double Range::amax() const { return std::max(std::abs(low), std::abs(high)); }

Range Range::joined(const Range& other) const {
  return {std::min(low, other.low), std::max(high, other.high)};
}

std::string range_fault(const Range& range) {
  // Beyond these, a scale or its inverse leaves FP32 once it is multiplied by a weight's.
  constexpr double kLeast = 1e-30, kMost = 1e30;
  if (std::isnan(range.low) || std::isnan(range.high)) return "is not a number";
  if (range.amax() > kMost) return "is infinite";
  return range.amax() < kLeast ? "is zero" : "";
}

Rounding grid_for(const Range& range, Freedom freedom) {
  const double below = std::max(-range.low, 0.0), above = std::max(range.high, 0.0);
  const bool lopsided = 2 * std::min(below, above) < std::max(below, above);
  const bool shifted = (freedom >= Freedom::kUnsigned && below == 0) ||
                       (freedom >= Freedom::kLopsided && lopsided) ||
                       (freedom == Freedom::kZeroPoint && below != above);
  if (!shifted) return {DType::kInt8, static_cast<float>(range.amax() / 127), 0};
  const double scale = (below + above) / 255;
  const int zero_point = static_cast<int>(std::lround(below / scale));
  if (zero_point == 128) return {DType::kInt8, static_cast<float>(scale), 0};
  return {DType::kUInt8, static_cast<float>(scale), zero_point};
}

Range range_of(const Rounding& grid) {
  const double scale = std::abs(grid.scale);
  const int below = grid.zero_point - grid.lowest();
  if (below == 128) return {-127 * scale, 127 * scale};
  return {-below * scale, (255 - below) * scale};
}

Rounding with_type(const Rounding& grid, DType dtype) {
  if (grid.dtype == dtype) return grid;
  if (dtype == DType::kInt8) return grid_for(range_of(grid), Freedom::kNone);
  return {dtype, grid.scale, grid.zero_point + 128};
}

ValueId add_rounding(Patch& patch, const Graph& graph, ValueId value, const Rounding& grid) {
  const std::string& name = graph.value(value).name;
  const ValueId scale = patch.add_constant(name + "_scale", float_tensor({}, {grid.scale}));
  const ValueId zero =
      patch.add_constant(name + "_zero_point", integer_tensor({}, {grid.zero_point}, grid.dtype));
  const ValueId codes = patch.add_node(make_node("QuantizeLinear", name + "_quantize", {value, scale, zero}),
                                       name + "_quantized");
  return patch.add_node(make_node("DequantizeLinear", name + "_dequantize", {codes, scale, zero}),
                        name + "_dequantized");
}

bool only_moves(const Graph& graph, const Node& node) { return role_of(graph, node) == QuantRole::kMoves; }

bool keeps_grid(const Graph& graph, const Node& node) { return node.is("Relu") || only_moves(graph, node); }

std::vector<ValueId> copied_inputs(const Node& node) {
  return node.is("Concat") ? node.inputs : std::vector<ValueId>{node.input(0)};
}

}  // namespace octavo
