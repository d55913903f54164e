// Which nodes on constants are computed at build time. A few bytes of a model can ask for terabytes or for
// years, so the cost is estimated from the shapes first, and held to base/limits.h.
#pragma once

#include "graph/graph.h"

namespace octavo {

struct FoldingCost {
  double bytes = 0;  // By which the constants grow.
  double work = 0;

  // So small that no number of such nodes matters. Those that compute shapes are.
  bool is_negligible() const;
};

// Of the node's reference arithmetic, in elements touched and products summed. `result` is its first output.
double reference_work(const Graph& graph, const Node& node, const Value& result);
// Of a node that is in the graph, and whose inputs go once all their readers are folded.
FoldingCost folding_cost(const Graph& graph, const Node& node);
// Whether one node keeps within the limits, and whether all that do so also keep within them together.
bool can_fold(const Graph& graph, const Node& node);
bool can_fold_all(const Graph& graph);

}  // namespace octavo
