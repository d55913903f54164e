// The parts and forms of remove_quantization() that a build needs by themselves.
#pragma once

#include "graph/graph.h"

namespace octavo {

// The tensors that constraints on results keep unrounded, each with the node that is constrained.
std::map<ValueId, NodeId> constrained_results(const Graph& graph);

// Takes out the roundings that constraints forbid. Returns the tensors and weights that a constraint on a Q
// or DQ node has left unrounded, each with the reason that its readers give.
std::map<ValueId, std::string> remove_constrained(Graph& graph, const Observer& observer);

// Leaves of each node's notes only its origins.
void forget_constraints(Graph& graph);

// Takes out every pair and puts no activation back, as a user who strips the model does.
void strip_pairs(Graph& graph);

}  // namespace octavo
