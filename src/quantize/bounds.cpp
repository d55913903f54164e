#include "quantize/bounds.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/arrays.h"

namespace octavo {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr Range kUnbounded{-kInfinity, kInfinity}, kNotNegative{0, kInfinity};

class Prover {
 public:
  explicit Prover(const Graph& graph) : graph_(graph) {}

  Range bounds(ValueId id) {
    constexpr int kDeepest = 200;  // Spares the stack; giving up only proves less.
    if (const auto known = known_.find(id); known != known_.end()) return known->second;
    const Value& value = graph_.value(id);
    if (!is_float(value.dtype) || depth_ == kDeepest) return kUnbounded;
    if (value.constant && value.constant.size() > 0) {
      const auto [low, high] = std::ranges::minmax(to_floats(value.constant));
      return known_[id] = {low, high};
    }
    if (value.producer == kNone) return kUnbounded;
    ++depth_;
    const Range result = of_result(graph_.node(value.producer));
    --depth_;
    return known_[id] = result;
  }

 private:
  Range of_result(const Node& node) {
    if (const std::optional<Rounding> grid = dequantized_from(graph_, node.output()))
      return activation_bounds(*grid);
    if (node.is("Sigmoid") || node.is("HardSigmoid") || node.is("Softmax")) return {0, 1};
    if (node.is("Tanh")) return {-1, 1};
    if (node.is("Abs") || node.is("Exp") || node.is("Sqrt")) return kNotNegative;
    if (node.is("Relu")) return {0, std::max(bounds(node.input(0)).high, 0.0)};
    if (node.is("Clip")) {
      const Range x = bounds(node.input(0));
      const Range low = node.input(1) == kNone ? Range{-kInfinity, -kInfinity} : bounds(node.input(1));
      const Range high = node.input(2) == kNone ? Range{kInfinity, kInfinity} : bounds(node.input(2));
      return {std::min(std::max(x.low, low.low), high.low), std::min(std::max(x.high, low.high), high.high)};
    }
    if (node.is("Add") || node.is("Mul"))
      return bounds(node.input(0)).low >= 0 && bounds(node.input(1)).low >= 0 ? kNotNegative : kUnbounded;
    const bool averages = node.is("AveragePool") || node.is("GlobalAveragePool") || node.is("ReduceMean") ||
                          (node.is("Resize") && node.attributes.text("mode", "") == "linear");
    if (!averages && !only_moves(graph_, node)) return kUnbounded;
    Range result = node.is("Pad") && node.input(2) != kNone ? bounds(node.input(2)) : Range{};  // Padding
    for (const ValueId input : copied_inputs(node)) result = result.joined(bounds(input));
    return result;
  }

  const Graph& graph_;
  std::map<ValueId, Range> known_;
  int depth_ = 0;
};

}  // namespace

Range activation_bounds(const Rounding& grid) {
  if (!(grid.scale > 0)) return kUnbounded;
  constexpr double kLargest = 10;
  const double scale = grid.scale, span = 255 * scale, below = (grid.zero_point - grid.lowest()) * scale;
  if (below == 0 && std::abs(span - 6) < scale / 2) return {0, 6};
  // Calibration gives a whole span only if it met both bounds. The zero point then shifts them by half a
  // step.
  const Range whole{0 - std::round(below), std::round(span) - std::round(below)};
  if (std::abs(span - std::round(span)) < 1e-4 * span && std::abs(below + whole.low) < 0.51 * scale &&
      whole.amax() <= kLargest)
    return whole;
  return below == 0 ? kNotNegative : kUnbounded;
}

Range proved_bounds(const Graph& graph, ValueId id) { return Prover(graph).bounds(id); }

}  // namespace octavo
