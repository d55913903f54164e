#include "rewrite/suppression_limits.h"

#include <algorithm>

#include "ops/geometry.h"
#include "ops/rules.h"
#include "rewrite/rule.h"

namespace octavo {
namespace {

constexpr int64_t kAllRows = INT64_MAX;

// Whether row i of its result is made of row i of its first input alone.
bool keeps_row_order(const Graph& graph, const Node& node) {
  if (node.is("Gather")) return node.attributes.integer("axis", 0) > 0;
  if (!node.is("Slice")) return only_reshapes(node) || node.is("Cast");
  const std::optional<Slicing> slicing = slicing_of(graph, node);
  return slicing && slicing->starts[0] == 0 && slicing->steps[0] == 1;
}

// How many of the first rows of `id` are ever read. `of_outputs` says that of the graph's outputs.
int64_t rows_read(const Graph& graph, ValueId id, const Extents& of_outputs = {}, int depth = 16) {
  const Value& value = graph.value(id);
  if (depth == 0 || value.rank() == 0 || value.shape[0].is_constant()) return kAllRows;
  int64_t most = 0;
  for (size_t i = 0; i < graph.outputs().size(); ++i)
    if (graph.outputs()[i] == id) most = std::max(most, of_outputs.empty() ? kAllRows : of_outputs[i]);
  for (const NodeId reader : value.readers) {
    const Node& node = graph.node(reader);
    const Shape& result = graph.value(node.output()).shape;
    if (std::ranges::count(node.inputs, id) > 1 || node.input(0) != id || result.empty() ||
        !keeps_row_order(graph, node))
      return kAllRows;
    int64_t rows =
        result[0] == value.shape[0] ? rows_read(graph, node.output(), of_outputs, depth - 1) : kAllRows;
    for (const int64_t end : node.is("Slice") ? to_integers(graph.constant(node.input(2))) : Extents{})
      if (end >= 0 && end < kMaxExtent && result[0] == min_of(value.shape[0], end)) rows = end;
    most = std::max(most, rows);
  }
  return most;
}

}  // namespace

void limit_suppressions(Graph& graph, const Graph* outer, const Node* holder) {
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (!graph.node(id).is("NonMaxSuppression")) continue;
    const ValueId limit = graph.node(id).input(2);
    if (!graph.constant(limit)) continue;
    Extents of_outputs;
    if (holder != nullptr && holder->op->name == "If")
      for (const ValueId output : holder->outputs) of_outputs.push_back(rows_read(*outer, output));
    const int64_t rows = rows_read(graph, graph.node(id).output(), of_outputs);
    if (rows >= to_integers(graph.constant(limit))[0]) continue;
    graph.set_input(id, 2, graph.add_constant(graph.node(id).name + "_limit", integer_tensor({1}, {rows})));
    graph.prune(limit);
  }
}

}  // namespace octavo
