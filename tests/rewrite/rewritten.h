// Rewrites a graph, and checks that its outputs stay as the reference operators give them.
#pragma once

#include "graph/graph.h"

namespace octavo::testing {

struct Rewritten {
  Graph graph;
  std::vector<std::string> operators, log;

  // The nodes of that operator, in order.
  std::vector<const Node*> all(std::string_view op_name) const;
  // The operators that compute on data: no views, and nothing that only works out sizes.
  std::vector<std::string> arithmetic() const;
  bool logs(std::string_view text) const;
};

using Pass = void (*)(Graph&, const Observer&);

// simplify(), and `then` if it is given. Free dimensions may be batch, queries, keys and past. A NaN has to
// stay one.
Rewritten rewritten(const Graph& original, Pass then = nullptr, double least_db = 110);

}  // namespace octavo::testing
