// Gather, GatherElements and GatherND as a Lookup.
#include "plan/draft.h"
#include "plan/node_kinds.h"

namespace octavo {
namespace {

int axis_of(const Graph& graph, const Node& node) {
  const int rank = graph.value(node.input(0)).rank();
  return static_cast<int>(node.attributes.integer("axis", 0) + rank) % rank;
}

}  // namespace

ValueId draft_lookup(const Graph& graph, Draft& draft) {
  const Node& node = graph.node(draft.nodes[0]);
  const Value &table = graph.value(node.input(0)), &indices = graph.value(node.input(1));
  const bool by_tuples = node.is("GatherND");
  const int first =
      by_tuples ? static_cast<int>(node.attributes.integer("batch_dims", 0)) : axis_of(graph, node);
  const int indexed = by_tuples ? static_cast<int>(indices.shape.back().value()) : 1;
  const int added_axes = graph.value(node.output()).rank() - table.rank();
  draft.read_for_main(graph, node.input(0));
  Lookup lookup;
  for (int axis = 0; axis < table.rank(); ++axis) {
    if (axis >= first && axis < first + indexed) {
      lookup.sources.push_back({.indices = draft.read_for_main(graph, node.input(1))});
    } else {
      lookup.sources.push_back({.axis = axis < first ? axis : axis + added_axes});
    }
  }
  draft.layer.main = std::move(lookup);

  // A DQ of the result is the table's load.
  const Node* next = draft.nodes.size() > 1 ? &graph.node(draft.nodes[1]) : nullptr;
  if (next == nullptr || !next->is("DequantizeLinear")) return node.output();
  set_rounding(draft.layer.inputs[0], *rounding_of(graph, next));
  return next->output();
}

Operand spread_indices(const Graph& graph, const Draft& draft, size_t input, Operand indices) {
  const Node& node = graph.node(draft.nodes[0]);
  if (node.is("GatherND")) {
    indices.offset = indices.offset + indices.strides.back() * static_cast<int64_t>(input - 1);
    indices.strides.pop_back();
  } else if (node.is("Gather")) {
    indices.strides.insert(indices.strides.begin(), axis_of(graph, node), 0);
  }
  indices.shape = draft.layer.outputs[0].shape;
  indices.strides.resize(indices.shape.size());
  return indices;
}

}  // namespace octavo
