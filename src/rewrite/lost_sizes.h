// A rewrite may drop a node that finds a size, as when it merges two equal ones. The shapes after that node
// then hold a name that nothing binds, and have to be inferred again.
#pragma once

#include "graph/graph.h"

namespace octavo {

// Whatever reads `from`, the caller included, reads `to` instead. No shape is inferred again.
void redirect_readers(Graph& graph, ValueId from, ValueId to);
// Puts a copy in the node's place, under the same names, and returns it.
NodeId infer_again(Graph& graph, NodeId id);

std::set<std::string> names_found_in(const Graph& graph);

// `earlier` is what names_found_in() gave before the rewrites. Returns whether any node was affected.
bool replace_lost_sizes(Graph& graph, std::set<std::string> earlier);

}  // namespace octavo
