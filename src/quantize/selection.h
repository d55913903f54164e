// A detector ends by selecting among its candidates. The least error moves rows of its outputs or changes
// their number, so an SQNR of those says nothing. That of the tensors from which it selects does.
#pragma once

#include <set>

#include "graph/graph.h"

namespace octavo {

// If TopK, NonMaxSuppression or NonZero follows the graph's last products, adds the float tensors that reach
// the selection as outputs, each named for its reader, and returns the names of the outputs that are
// selected.
std::set<std::string> expose_before_selection(Graph& graph);

}  // namespace octavo
