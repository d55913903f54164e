// Kernels are chosen, and work is counted, before any data has decided a size.
#include <cmath>

#include "graph/operator.h"
#include "ops/evaluate.h"
#include "ops/found_views.h"
#include "ops/fused.h"
#include "plan/stages.h"

namespace octavo {
namespace {

// About as many boxes as a detector keeps.
constexpr int64_t kUsualCount = 100;
// Enough to outlast a network's strides and windows.
constexpr int kMostDoublings = 8;

double element_guess(const Shape& shape, const Bindings& typical) {
  double count = 1;
  for (const Dim& size : shape) count *= static_cast<double>(std::max<int64_t>(size.evaluate(typical), 1));
  return count;
}

void guess_output(const Graph& graph, const Node& node, const Shape& shape, int64_t factor,
                  Bindings& typical) {
  const Shape from = node.input(0) == kNone ? Shape() : graph.value(node.input(0)).shape;
  std::vector<size_t> open;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (has_found_size(node, {shape[axis]}) && typical.emplace(shape[axis].text(), 1).second)
      open.push_back(axis);
  const std::string_view op = node.op->name;
  const bool keeps_count = op == "Reshape" || op == "Squeeze" || op == "Unsqueeze";
  const bool keeps_axes = node.late && op != "ConstantOfShape" && from.size() == shape.size();
  const double count =
      keeps_count ? element_guess(from, typical) / element_guess(shape, typical) : kUsualCount;
  for (const size_t axis : open) {
    int64_t size = std::llround(std::pow(std::min(count, 1e12), 1.0 / static_cast<double>(open.size())));
    if (keeps_axes && !keeps_count) size = from[axis].evaluate(typical);
    if (node.is(kTrim)) size = std::min(from[axis].evaluate(typical), kUsualCount);
    typical[shape[axis].text()] = std::max<int64_t>(size, 1) * factor;
  }
}

// Returns false if a size that follows from the guesses is negative.
bool guess_all(const Graph& graph, const std::vector<NodeId>& order, int64_t factor, Bindings& typical) {
  bool possible = true;
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    for (const ValueId output : node.outputs)
      if (!node.found.empty()) guess_output(graph, node, graph.value(output).shape, factor, typical);
    for (const std::string& start : names_bound_by(node)) typical.emplace(start, 0);
    for (const Dim& size : graph.value(node.output()).shape)
      possible = possible && size.evaluate(typical) >= 0;
  }
  return possible;
}

// The free sizes of the inputs from which a negative size follows.
std::set<std::string> too_small_in(const Graph& graph, const std::vector<NodeId>& order,
                                   const Bindings& typical) {
  std::set<std::string> small;
  for (const NodeId id : order)
    for (const Dim& size : graph.value(graph.node(id).output()).shape)
      if (is_bound(size, typical) && size.evaluate(typical) < 0) size.collect_symbols(small);
  return small;
}

// An input without a profile has guessed sizes, which a crop or a window may exceed.
void raise_input_guesses(const Graph& graph, const std::vector<NodeId>& order, Plan& plan) {
  std::set<std::string> stated;
  for (const Port& port : plan.inputs)
    if (port.range)
      for (const Dim& size : port.shape) size.collect_symbols(stated);
  Bindings raised = plan.typical;
  for (int doublings = 0; raised.size() > stated.size() && doublings <= 2 * kMostDoublings; ++doublings) {
    const std::set<std::string> small = too_small_in(graph, order, raised);
    if (small.empty()) {
      plan.typical = raised;
      return;
    }
    for (const std::string& name : small) raised[name] *= stated.contains(name) ? 1 : 2;
  }
}

}  // namespace

void guess_found_sizes(const Graph& graph, Plan& plan) {
  const std::vector<NodeId> order = graph.order();
  raise_input_guesses(graph, order, plan);
  if (std::ranges::all_of(order, [&](NodeId id) { return graph.node(id).found.empty(); })) return;
  const Bindings given = plan.typical;
  for (int doublings = 0; doublings <= kMostDoublings; ++doublings) {
    plan.typical = given;
    if (guess_all(graph, order, int64_t{1} << doublings, plan.typical)) return;
  }
  plan.typical = given;
  guess_all(graph, order, 1, plan.typical);
}

Bindings with_typical_found_sizes(const Plan& plan, Bindings bindings) {
  bindings.insert(plan.typical.begin(), plan.typical.end());
  return bindings;
}

}  // namespace octavo
