// torchvision exports NonMaxSuppression without a limit, and then keeps the first rows of its result. A limit
// of that many gives the same rows, and spares comparing all the other boxes with each other.
#pragma once

#include "graph/graph.h"

namespace octavo {

// `holder` is the node of `outer` whose body the graph is, if it is one.
void limit_suppressions(Graph& graph, const Graph* outer = nullptr, const Node* holder = nullptr);

}  // namespace octavo
