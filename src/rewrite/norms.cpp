// LayerNorm and RMSNorm: x, centred or not, over the root of its mean square plus epsilon, then a gain and a
// shift. Both rules start from a reduction.
#include <cmath>

#include "ops/arithmetic.h"
#include "ops/fused.h"
#include "rewrite/formula.h"
#include "rewrite/rules.h"

namespace octavo {
namespace {

struct Norm {
  ValueId x, result;
  int axis;
  float epsilon;
  Tensor gain, shift;  // In the shape of a row. There may be no shift.
  std::vector<const Node*> nodes;
};

// A number, or a multiple of one constant that is the same for each row, in the shape of a row.
Tensor row_constant(const Graph& graph, const Formula& formula, const Extents& row) {
  if (formula.terms.size() != 1) return {};
  const auto& [powers, coefficient] = *formula.terms.begin();
  std::vector<float> values(element_count(row), 1);
  if (!powers.empty()) {
    const auto [id, degree] = *powers.begin();
    if (powers.size() > 1 || id < 0 || degree != 1 || !graph.constant(id)) return {};
    Extents shape = graph.constant(id).shape();
    while (!shape.empty() && shape[0] == 1) shape.erase(shape.begin());
    if (shape.size() > row.size()) return {};
    values = to_floats(broadcast_to(graph.constant(id).reshaped(shape), row));
  }
  for (float& value : values) value = static_cast<float>(value * coefficient);
  return float_tensor(row, values);
}

class NormFinder {
 public:
  NormFinder(const Site& site, bool centred)
      : site_(site), centred_(centred), axis_(trailing_axes_of(site.graph, site.node)) {}

  std::optional<Norm> find() {
    const Shape& shape = site_.input(0).shape;
    if (axis_ == kNone || !is_float(site_.input(0).dtype)) return {};
    const Shape row(shape.begin() + axis_, shape.end());
    if (!is_constant(row) || product(row) == 0) return {};
    row_ = evaluate(row);
    for (const ValueId x : possible_arguments(site_.graph, site_.node.input(0))) {
      if (site_.graph.value(x).shape != shape) continue;
      const Formulas formulas(site_.graph, x, axis_);
      // LayerNormalization holds its gain and shift, so the longest spelling is best.
      std::vector<ValueId> results = formulas.results();
      if (centred_) std::ranges::reverse(results);
      for (const ValueId result : results)
        if (std::optional<Norm> norm = read(formulas, x, result)) return norm;
    }
    return {};
  }

 private:
  // What multiplies x in `formula`.
  static Formula factor_of_x(const Formula& formula) {
    Formula factor;
    for (const auto& [powers, coefficient] : formula.terms) {
      Formula::Powers rest = powers;
      if (rest.contains(kX) && rest[kX] == 1 && rest.erase(kX) > 0) factor.terms[rest] = coefficient;
    }
    return factor;
  }

  std::optional<Norm> read(const Formulas& formulas, ValueId x, ValueId result) const {
    const Formula factor = factor_of_x(*formulas.of(result));
    const Formula mean = centred_ ? Formula::variable(kMean) : Formula();
    if (factor.terms.size() != 1) return {};
    const Formula shift = *formulas.of(result) - (Formula::variable(kX) - mean) * factor;
    Norm norm{x, result, axis_, 0, {}, row_constant(site_.graph, shift, row_), formulas.nodes_for(result)};
    if ((!norm.shift && !shift.terms.empty()) || std::ranges::count(norm.nodes, &site_.node) == 0) return {};

    Formula::Powers powers = factor.terms.begin()->first;
    const auto divisor = std::ranges::find_if(powers, [&](const auto& power) {
      return power.second < 0 && (power.first < 0 || formulas.of(power.first) != nullptr);
    });
    if (divisor == powers.end()) return {};
    const Formula radicand =
        divisor->first < 0 ? Formula::variable(divisor->first) : *formulas.of(divisor->first);
    const double weight = radicand.coefficient({{kMeanSquare, 1}}), epsilon = radicand.coefficient({});
    if (divisor->second != -0.5 || !(weight > 0 && epsilon >= 0 && std::isfinite(weight + epsilon)) ||
        !agrees(radicand, (Formula::variable(kMeanSquare) - mean * mean) * weight + epsilon))
      return site_.decline("it does not divide by the root of a mean square plus epsilon");

    Formula gain;
    powers.erase(divisor);
    gain.terms[powers] = factor.terms.begin()->second / std::sqrt(weight);
    norm.gain = row_constant(site_.graph, gain, row_);
    norm.epsilon = static_cast<float>(epsilon / weight);
    if (!norm.gain) return {};
    if (std::string why = why_not_fused(site_.graph, norm.nodes); !why.empty())
      return site_.decline(std::move(why));
    return norm;
  }

  const Site& site_;
  bool centred_;
  int axis_;
  Extents row_;
};

// Of the input's type and the result's, the wider one.
DType working_type(const Graph& graph, const Norm& norm) {
  return std::ranges::max({graph.value(norm.x).dtype, graph.value(norm.result).dtype}, {}, size_of);
}

Patch& finish(Patch& patch, const Graph& graph, const Norm& norm, ValueId y) {
  const DType dtype = graph.value(norm.result).dtype;
  if (dtype != working_type(graph, norm))
    y = patch.add_node(part_of(*norm.nodes.back(), "Cast", {y}, {{{"to", static_cast<int64_t>(dtype)}}}));
  patch.replace(norm.result, y);
  return patch;
}

}  // namespace

std::optional<Patch> recognize_layer_norm(const Site& site) {
  const Graph& graph = site.graph;
  const std::optional<Norm> norm = sums_rows(site.node) ? NormFinder(site, true).find() : std::nullopt;
  if (!norm) return {};
  Patch patch(graph);
  const DType dtype = working_type(graph, *norm);
  const auto constant = [&](const char* suffix, const Tensor& values) {
    return values ? patch.add_constant(norm->nodes.back()->name + suffix, cast(values, dtype)) : kNone;
  };
  const Node whole =
      fused_from(norm->nodes, "LayerNormalization",
                 {add_cast(patch, graph, norm->x, dtype), constant("_gain", norm->gain),
                  constant("_shift", norm->shift)},
                 {{{"axis", int64_t{norm->axis - graph.value(norm->x).rank()}}, {"epsilon", norm->epsilon}}});
  return finish(patch, graph, *norm, patch.add_node(whole));
}

std::optional<Patch> recognize_rms_norm(const Site& site) {
  const Graph& graph = site.graph;
  const std::optional<Norm> norm = sums_rows(site.node) ? NormFinder(site, false).find() : std::nullopt;
  if (!norm) return {};
  Patch patch(graph);
  const DType dtype = working_type(graph, *norm);
  const Node whole = fused_from(norm->nodes, kRmsNorm, {add_cast(patch, graph, norm->x, dtype)},
                                {{{"axis", int64_t{norm->axis}}, {"epsilon", norm->epsilon}}});
  ValueId y = patch.add_node(whole);
  const auto step = [&](std::string_view op_name, const Tensor& values) {
    const ValueId constant = patch.add_constant(whole.name + "_constant", cast(values, dtype));
    y = patch.add_node(part_of(whole, op_name, {y, constant}));
  };
  if (!all_equal(norm->gain, 1)) step("Mul", norm->gain);
  if (norm->shift) step("Add", norm->shift);
  return finish(patch, graph, *norm, y);
}

}  // namespace octavo
