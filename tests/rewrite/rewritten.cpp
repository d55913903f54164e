#include "rewritten.h"

#include <gtest/gtest.h>

#include <cmath>

#include "ops/evaluate.h"
#include "rewrite/rewrite.h"
#include "rewrite/rule.h"
#include "support/graphs.h"

namespace octavo::testing {
namespace {

// Sets to 0 what is NaN in both.
void clear_shared_nans(Tensor& a, Tensor& b) {
  if (a.dtype() != DType::kFloat32 || b.dtype() != a.dtype() || a.size() != b.size()) return;
  const std::span<float> x = a.values<float>(), y = b.values<float>();
  for (size_t i = 0; i < x.size(); ++i)
    if (std::isnan(x[i]) && std::isnan(y[i])) x[i] = y[i] = 0;
}

}  // namespace

std::vector<const Node*> Rewritten::all(std::string_view op_name) const {
  std::vector<const Node*> nodes;
  for (const NodeId id : graph.order())
    if (graph.node(id).is(op_name)) nodes.push_back(&graph.node(id));
  return nodes;
}

std::vector<std::string> Rewritten::arithmetic() const {
  std::vector<std::string> names;
  for (const NodeId id : graph.order()) {
    const Node& node = graph.node(id);
    const bool views = only_reshapes(node) || is_any(node, {"Transpose", "Slice", "Expand"});
    if (!views && !graph.value(node.output()).symbolic) names.emplace_back(node.op->name);
  }
  return names;
}

bool Rewritten::logs(std::string_view text) const {
  return std::ranges::any_of(log, [&](const std::string& line) { return line.find(text) != line.npos; });
}

Rewritten rewritten(const Graph& original, Pass then, double least_db) {
  Rewritten result{original};
  const Observer observer{.detail = [&](const std::string& line) { result.log.push_back(line); }};
  simplify(result.graph, observer);
  if (then != nullptr) then(result.graph, observer);
  const Batch inputs = random_inputs(original, {{"batch", 2}, {"queries", 3}, {"keys", 5}, {"past", 2}});
  Batch expected = evaluate_graph(original, inputs), actual = evaluate_graph(result.graph, inputs);
  for (auto& [name, tensor] : expected) clear_shared_nans(tensor, actual[name]);
  EXPECT_GT(sqnr_db(expected, actual), least_db);
  result.operators = operators_of(result.graph);
  return result;
}

}  // namespace octavo::testing
