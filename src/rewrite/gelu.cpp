// GELU is x times a gate that rises from 0 to 1, and the gate's function says which kind it is.
#include <cmath>
#include <numbers>

#include "rewrite/formula.h"
#include "rewrite/rules.h"

namespace octavo {
namespace {

// Models write the irrational constants with four digits, or in FP16.
constexpr double kTolerance = 5e-4;

Formula expected_argument(const Node& function) {
  const Formula x = Formula::variable(kX);
  if (function.is("Erf")) return x * (1 / std::numbers::sqrt2);
  const Formula cubic = (x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi);
  return function.is("Tanh") ? cubic : cubic * 2;
}

Formula expected_result(const Node& function) {
  const Formula x = Formula::variable(kX), f = Formula::variable(function.output());
  return function.is("Sigmoid") ? x * f : x * (f + 1) * 0.5;
}

}  // namespace

std::optional<Patch> recognize_gelu(const Site& site) {
  const Graph& graph = site.graph;
  const Node& function = site.node;
  if (!is_any(function, {"Erf", "Tanh", "Sigmoid"})) return {};
  for (const ValueId x : possible_arguments(graph, function.input(0))) {
    const Formulas formulas(graph, x);
    if (formulas.of(function.output()) == nullptr) continue;
    for (const ValueId result : formulas.results()) {
      if (!agrees(*formulas.of(result), expected_result(function))) continue;
      if (!agrees(*formulas.of(function.input(0)), expected_argument(function), kTolerance)) {
        // x times a Sigmoid of something else is another activation, and no near miss.
        if (!function.is("Sigmoid")) site.decline("its argument is not GELU's");
        break;
      }
      const std::vector<const Node*> nodes = formulas.nodes_for(result);
      if (std::string why = why_not_fused(graph, nodes); !why.empty()) return site.decline(std::move(why));
      Patch patch(graph);
      const DType dtype = graph.value(result).dtype;
      const Node gelu = fused_from(nodes, "Gelu", {add_cast(patch, graph, x, dtype)},
                                   {{{"approximate", std::string(function.is("Erf") ? "none" : "tanh")}}});
      patch.replace(result, patch.add_node(gelu));
      return patch;
    }
  }
  return {};
}

}  // namespace octavo
